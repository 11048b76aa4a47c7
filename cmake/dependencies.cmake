# Uses installed libraries where they are new enough, and fetches the others from conda-forge.
#
# The product takes only their headers, and the command a static libpng, so its binaries run anywhere.

# Finds the CMake package `name` in the range `versions`, or else fetches conda-forge's `package` at `pin`,
# with any further packages that it needs.
macro(indwell_require name versions package pin)
  set(prefix ${deps_folder}/${package}-${pin})
  find_package(${name} ${versions} CONFIG QUIET PATHS ${prefix})
  if(NOT ${name}_FOUND)
    indwell_fetch(${prefix} ${package}==${pin} ${ARGN})
    if(NOT fetched)
      message(FATAL_ERROR "Could not fetch ${package}; check the network, or install version ${pin} yourself.")
    endif()
    find_package(${name} CONFIG REQUIRED PATHS ${prefix} NO_DEFAULT_PATH)
  endif()
endmacro()

find_package(Threads REQUIRED)
indwell_require(hwy 1.3 libhwy 1.4.0)
indwell_require(fmt 12.1...<12.2 fmt 12.1.0) # nvcc 13.0 rejects 12.2
indwell_require(CLI11 2.5 cli11 2.7.2)
indwell_require(nlohmann_json 3.11 nlohmann_json 3.12.0)
indwell_require(FastFloat 8.0 fast_float 8.1.0)
indwell_require(indicators "" indicators 2.3)

add_library(indwell_headers INTERFACE)
foreach(library hwy::hwy fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json FastFloat::fast_float
                indicators::indicators)
  target_include_directories(indwell_headers SYSTEM
                             INTERFACE $<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()

# conda-forge's utfcpp has no CMake package.
set(prefix ${deps_folder}/utfcpp-4.0.8)
find_path(utfcpp_headers utf8/cpp20.h PATHS ${prefix}/include PATH_SUFFIXES utf8cpp NO_CACHE)
if(NOT utfcpp_headers)
  indwell_fetch(${prefix} utfcpp==4.0.8)
  if(NOT fetched)
    message(FATAL_ERROR "Could not fetch utfcpp; check the network, or install version 4 yourself.")
  endif()
  set(utfcpp_headers ${prefix}/include)
endif()
target_include_directories(indwell_headers SYSTEM INTERFACE ${utfcpp_headers})

macro(indwell_find_png)
  foreach(part png_headers png_archive zlib_archive)
    unset(${part})
  endforeach()
  find_path(png_headers png.h ${ARGN} NO_CACHE)
  find_library(png_archive libpng16.a ${ARGN} NO_CACHE)
  find_library(zlib_archive libz.a ${ARGN} NO_CACHE)
endmacro()

indwell_find_png()
if(NOT (png_headers AND png_archive AND zlib_archive))
  set(prefix ${deps_folder}/libpng-1.6.59)
  if(NOT EXISTS ${prefix}/lib/libz.a)
    indwell_fetch(${prefix} libpng==1.6.59 zlib==1.3.2)
    if(NOT fetched)
      message(FATAL_ERROR "Could not fetch libpng; check the network, or install static libpng 1.6 and zlib.")
    endif()
  endif()
  indwell_find_png(PATHS ${prefix}/include ${prefix}/lib NO_DEFAULT_PATH REQUIRED)
endif()
add_library(indwell_png INTERFACE)
target_include_directories(indwell_png SYSTEM INTERFACE ${png_headers})
target_link_libraries(indwell_png INTERFACE ${png_archive} ${zlib_archive})

if(INDWELL_CUDA) # NVTX comes with a whole toolkit, but not with nvcc alone.
  set(prefix ${deps_folder}/cuda-nvtx-dev-12.9.79)
  set(search nvtx3/nvToolsExt.h PATHS ${CUDAToolkit_INCLUDE_DIRS}
             ${prefix}/targets/x86_64-linux/include ${prefix}/targets/sbsa-linux/include NO_DEFAULT_PATH)
  find_path(INDWELL_NVTX_HEADERS ${search})
  if(NOT INDWELL_NVTX_HEADERS)
    indwell_fetch(${prefix} cuda-nvtx-dev==12.9.79)
    find_path(INDWELL_NVTX_HEADERS ${search} REQUIRED)
  endif()
  target_include_directories(indwell_headers SYSTEM INTERFACE ${INDWELL_NVTX_HEADERS})
endif()

if(INDWELL_TESTS)
  indwell_require(GTest 1.12 gtest 1.12.1 gmock==1.12.1) # later ones do not link with g++ 12
  indwell_require(rapidcheck "" rapidcheck 2023.4.13)
endif()
