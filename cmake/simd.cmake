# Compiles each `*.simd.cpp` once more for every level above the baseline (see src/core/simd.hpp).
set(simd_sources ${library_sources})
list(FILTER simd_sources INCLUDE REGEX "\\.simd\\.cpp$")
if(NOT simd_sources)
  return()
endif()
# The shared formulas are written with * and +, which should become fused multiply-adds. The kernels unroll their
# own loops, and -O3 would only clone them.
set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS "-ffp-contract=fast;-O2")
# In unrolled tiles these checks take five sixths of the compile time. Every access is still checked for bounds.
if(INDWELL_SANITIZE)
  set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope
                                                      -fno-sanitize=null,alignment,pointer-overflow,object-size)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw -mavx512cd)
  foreach(level avx2 avx512)
    add_library(indwell_${level} OBJECT ${simd_sources})
    target_include_directories(indwell_${level} PRIVATE include)
    target_compile_options(indwell_${level} PRIVATE ${${level}_flags})
    target_compile_definitions(indwell_${level} PRIVATE INDWELL_SIMD_LEVEL=${level})
    target_link_libraries(indwell_${level} PRIVATE indwell_internal)
    target_sources(indwell PRIVATE $<TARGET_OBJECTS:indwell_${level}>)
  endforeach()
endif()
