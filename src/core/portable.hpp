// Lets one formula serve a float on the GPU, a float on the CPU, and a SIMD vector.
//
// A formula is a template on its value type V. A V is made from a float, has arithmetic and `<`, and has the
// functions below, found beside the type.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define INDWELL_PORTABLE __host__ __device__ __forceinline__
#else
#define INDWELL_PORTABLE __attribute__((always_inline)) inline
#endif

namespace indwell {

INDWELL_PORTABLE float select(bool condition, float yes, float no) { return condition ? yes : no; }
INDWELL_PORTABLE float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
INDWELL_PORTABLE double fma(double a, double b, double c) { return ::fma(a, b, c); }
INDWELL_PORTABLE float abs(float x) { return ::fabsf(x); }
INDWELL_PORTABLE float sqrt(float x) { return ::sqrtf(x); }
INDWELL_PORTABLE float exp(float x) { return ::expf(x); }
INDWELL_PORTABLE float log(float x) { return ::logf(x); }
INDWELL_PORTABLE float log1p(float x) { return ::log1pf(x); }
INDWELL_PORTABLE float tanh(float x) { return ::tanhf(x); }
INDWELL_PORTABLE float erf(float x) { return ::erff(x); }

template <class T>
INDWELL_PORTABLE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
INDWELL_PORTABLE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// A run-time choice, made a compile-time one.
template <auto Value>
struct Constant {
  static constexpr auto value = Value;
};

}  // namespace indwell
