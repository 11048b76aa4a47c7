// Picks the CPU's widest vector instructions at run time.
//
// A file named `*.simd.cpp` is compiled once for each level (see cmake/simd.cmake) and includes core/vec.hpp.
// It specialises a function template on `SimdLevel`, which `with_simd_level` then picks.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/portable.hpp"

namespace indwell {

/// `baseline` is what every CPU of the build's architecture has: SSE2 on x86-64, NEON on Arm.
enum class SimdLevel : std::uint8_t { baseline, avx2, avx512 };

/// The best level that this CPU runs, but none above the environment's INDWELL_SIMD, if that names one.
SimdLevel current_simd_level();

/// The name of `current_simd_level()`, such as "AVX2".
std::string_view simd_level();

/// Returns `body(Constant<current_simd_level()>{})`.
template <class Body>
decltype(auto) with_simd_level(Body body) {
#ifdef __x86_64__
  const SimdLevel level = current_simd_level();
  if (level == SimdLevel::avx512) return body(Constant<SimdLevel::avx512>{});
  if (level == SimdLevel::avx2) return body(Constant<SimdLevel::avx2>{});
#endif
  return body(Constant<SimdLevel::baseline>{});
}

/// While this lives, its thread treats denormal floats as zero: they cost up to a hundred cycles each.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool flush = true);
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_mode_;
};

}  // namespace indwell
