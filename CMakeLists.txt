cmake_minimum_required(VERSION 3.25)
project(indwell VERSION 0.4.0 LANGUAGES CXX)

option(INDWELL_TESTS "Build the C++ tests and examples" OFF)
option(INDWELL_PYTHON "Build the Python module" OFF)
option(INDWELL_UNITY "Compile the command line's files in batches" ON)
option(INDWELL_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/fetch.cmake)
include(cmake/cuda.cmake)
include(cmake/dependencies.cmake)

# The sources under a folder, less the CUDA ones in a build without CUDA.
function(indwell_sources result folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.cpp ${folder}/*.cu)
  if(NOT INDWELL_CUDA)
    list(FILTER sources EXCLUDE REGEX "/cuda/|\\.cu$")
  endif()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# What our own code compiles with, and users of the library do not.
add_library(indwell_internal INTERFACE)
target_include_directories(indwell_internal INTERFACE src)
target_compile_definitions(indwell_internal INTERFACE INDWELL_WITH_CUDA=$<BOOL:${INDWELL_CUDA}>)
target_link_libraries(indwell_internal INTERFACE indwell_warnings indwell_headers)

indwell_sources(library_sources src)
list(FILTER library_sources EXCLUDE REGEX "^src/(cli|bench)/")
add_library(indwell STATIC ${library_sources} cmake/fmt.cpp)
add_library(indwell::indwell ALIAS indwell)
target_compile_features(indwell PUBLIC cxx_std_20)
target_include_directories(indwell PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(indwell PUBLIC Threads::Threads PRIVATE $<BUILD_INTERFACE:indwell_internal>)
set_source_files_properties(src/core/device.cpp PROPERTIES COMPILE_DEFINITIONS
                            INDWELL_VERSION="${PROJECT_VERSION}")
if(INDWELL_CUDA)
  target_link_libraries(indwell_internal INTERFACE CUDA::cudart_static)
  # Models spend their time on divisions and roots whose last bit they do not need.
  set(model_kernels ${library_sources})
  list(FILTER model_kernels INCLUDE REGEX "^src/(learn/network|llm)/.*\\.cu$")
  set_source_files_properties(${model_kernels} PROPERTIES COMPILE_OPTIONS
                              "--prec-div=false;--prec-sqrt=false;--ftz=true")
endif()
include(cmake/simd.cmake)

indwell_sources(bench_sources src/bench)
if(bench_sources)
  add_library(indwell_bench STATIC ${bench_sources})
  target_link_libraries(indwell_bench PUBLIC indwell indwell_internal)
else()
  add_library(indwell_bench INTERFACE)
  target_link_libraries(indwell_bench INTERFACE indwell indwell_internal)
endif()

indwell_sources(cli_sources src/cli)
if(cli_sources)
  add_executable(indwell_cli ${cli_sources})
  # Alone, each file would spend most of its time on the same JSON and formatting templates.
  set_target_properties(indwell_cli PROPERTIES OUTPUT_NAME indwell UNITY_BUILD ${INDWELL_UNITY}
                                               UNITY_BUILD_BATCH_SIZE 12)
  set_source_files_properties(src/cli/command.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(indwell_cli PRIVATE indwell_bench indwell_png)
endif()

if(INDWELL_TESTS)
  enable_testing()
  indwell_sources(test_sources tests)
  if(test_sources)
    add_executable(indwell_tests ${test_sources})
    target_include_directories(indwell_tests PRIVATE tests)
    # Tests compile in half the time at -O1, and the code that they test is optimised in the library.
    target_compile_options(indwell_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
    if(INDWELL_SANITIZE) # Instrumented, they compile slowly even so. Their references stay optimised.
      list(FILTER test_sources INCLUDE REGEX "_test\\.cpp$")
      set_source_files_properties(${test_sources} PROPERTIES COMPILE_OPTIONS -O0)
    endif()
    target_link_libraries(indwell_tests PRIVATE indwell_bench GTest::gtest GTest::gtest_main rapidcheck)
    add_test(NAME indwell_tests COMMAND indwell_tests)
    set_tests_properties(indwell_tests PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
  endif()
  include(cmake/install_test.cmake)
endif()

if(INDWELL_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)
