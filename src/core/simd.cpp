#include "core/simd.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "indwell/error.hpp"

namespace indwell {
namespace {

#ifdef __x86_64__
constexpr std::string_view baseline_name = "SSE2";
constexpr std::uint64_t flush_bits = 0x8040;  // flush to zero, and denormals are zero
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr std::string_view baseline_name = "NEON";
constexpr std::uint64_t flush_bits = 1U << 24;
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr std::string_view baseline_name = "baseline";
constexpr std::uint64_t flush_bits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t) {}
#endif

SimdLevel supported_level() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    return wide ? SimdLevel::avx512 : SimdLevel::avx2;
  }
#endif
  return SimdLevel::baseline;
}

SimdLevel allowed_level() {
  const char* setting = std::getenv("INDWELL_SIMD");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name.empty() || name == "avx512") return SimdLevel::avx512;
  if (name == "avx2") return SimdLevel::avx2;
  if (name == "baseline") return SimdLevel::baseline;
  throw InputError("INDWELL_SIMD is '" + std::string(name) + "': set it to baseline, avx2 or avx512.");
}

}  // namespace

SimdLevel current_simd_level() { return std::min(supported_level(), allowed_level()); }

std::string_view simd_level() {
  const SimdLevel level = current_simd_level();
  if (level == SimdLevel::baseline) return baseline_name;
  return level == SimdLevel::avx2 ? "AVX2" : "AVX-512";
}

FlushDenormals::FlushDenormals(bool flush) : saved_mode_(float_mode()) {
  const std::uint64_t mode = flush ? saved_mode_ | flush_bits : saved_mode_ & ~flush_bits;
  if (mode != saved_mode_) set_float_mode(mode);
}

FlushDenormals::~FlushDenormals() { set_float_mode(saved_mode_); }

}  // namespace indwell
