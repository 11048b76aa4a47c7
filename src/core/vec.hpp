// A vector of floats that the portable formulas can take as their value type. For `*.simd.cpp` files only.
//
// The linker keeps one copy of each inline function, whichever level compiled it. So all that is here lives
// in a namespace named after the level, and files that include this must keep their own helpers anonymous,
// and do without the standard library's containers.
#pragma once

#define HWY_HEADER_ONLY
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
// Vectors of a size that is unknown when compiling cannot be members or array elements.
#define HWY_DISABLED_TARGETS (HWY_ALL_SVE | HWY_RVV | HWY_SCALAR)
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "core/simd.hpp"

#ifndef INDWELL_SIMD_LEVEL
#define INDWELL_SIMD_LEVEL baseline
#endif

/// Unrolls the loop that follows, so that the arrays it indexes can live in registers.
#define INDWELL_UNROLL _Pragma("GCC unroll 16")

namespace indwell::simd::inline INDWELL_SIMD_LEVEL {

namespace hn = hwy::HWY_NAMESPACE;

constexpr SimdLevel level = SimdLevel::INDWELL_SIMD_LEVEL;
constexpr hn::ScalableTag<float> tag;
constexpr int lanes = static_cast<int>(hn::MaxLanes(tag));
constexpr int registers = HWY_ARCH_X86 && lanes < 16 ? 16 : 32;

/// `count` is below the lanes. In halves, as AVX2's masked store takes a dozen cycles on AMD's cores.
template <class Tag>
INDWELL_PORTABLE void store_first(Tag part, hn::Vec<Tag> values, float* target, int count) {
  constexpr int half = static_cast<int>(hn::MaxLanes(Tag())) / 2;
  if constexpr (half >= 8) {
    hn::StoreN(values, part, target, count);
  } else if constexpr (half > 0) {
    const hn::Half<Tag> smaller;
    if ((count & half) == 0) return store_first(smaller, hn::LowerHalf(smaller, values), target, count);
    hn::StoreU(hn::LowerHalf(smaller, values), smaller, target);
    store_first(smaller, hn::UpperHalf(smaller, values), target + half, count);
  }
}

struct Vec {
  using Raw = hn::Vec<decltype(tag)>;
  Raw raw;

  Vec() = default;
  INDWELL_PORTABLE Vec(Raw value) : raw(value) {}
  INDWELL_PORTABLE explicit Vec(float value) : raw(hn::Set(tag, value)) {}
  INDWELL_PORTABLE static Vec load(const float* source) { return hn::LoadU(tag, source); }
  INDWELL_PORTABLE void store(float* target) const { hn::StoreU(raw, tag, target); }
  /// These touch only `count` values in memory, which are fewer than the lanes. The other lanes load as
  /// zeros.
  INDWELL_PORTABLE static Vec load(const float* source, int count) { return hn::LoadN(tag, source, count); }
  INDWELL_PORTABLE void store(float* target, int count) const { store_first(tag, raw, target, count); }
};
using Mask = hn::Mask<decltype(tag)>;

INDWELL_PORTABLE Vec operator+(Vec a, Vec b) { return hn::Add(a.raw, b.raw); }
INDWELL_PORTABLE Vec operator-(Vec a, Vec b) { return hn::Sub(a.raw, b.raw); }
INDWELL_PORTABLE Vec operator*(Vec a, Vec b) { return hn::Mul(a.raw, b.raw); }
INDWELL_PORTABLE Vec operator/(Vec a, Vec b) { return hn::Div(a.raw, b.raw); }
INDWELL_PORTABLE Vec operator-(Vec x) { return hn::Neg(x.raw); }
INDWELL_PORTABLE Mask operator<(Vec a, Vec b) { return hn::Lt(a.raw, b.raw); }
INDWELL_PORTABLE Mask operator==(Vec a, Vec b) { return hn::Eq(a.raw, b.raw); }

INDWELL_PORTABLE Vec select(Mask condition, Vec yes, Vec no) {
  return hn::IfThenElse(condition, yes.raw, no.raw);
}
INDWELL_PORTABLE Vec multiply_add(Vec a, Vec b, Vec c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
INDWELL_PORTABLE Vec max(Vec a, Vec b) { return hn::Max(a.raw, b.raw); }
INDWELL_PORTABLE float first_lane(Vec x) { return hn::GetLane(x.raw); }
INDWELL_PORTABLE float sum_of_lanes(Vec x) { return hn::ReduceSum(tag, x.raw); }
INDWELL_PORTABLE Vec abs(Vec x) { return hn::Abs(x.raw); }
INDWELL_PORTABLE Vec sqrt(Vec x) { return hn::Sqrt(x.raw); }
INDWELL_PORTABLE Vec log(Vec x) { return hn::Log(tag, x.raw); }
INDWELL_PORTABLE Vec log1p(Vec x) { return hn::Log1p(tag, x.raw); }
INDWELL_PORTABLE Vec tanh(Vec x) { return hn::Tanh(tag, x.raw); }

/// Highway's is undefined for large arguments and drops NaN, both of which must show that training diverged.
INDWELL_PORTABLE Vec exp(Vec x) { return select(x < Vec(100), hn::Exp(tag, x.raw), x * Vec(INFINITY)); }

/// Abramowitz and Stegun's 7.1.26, whose absolute error is under 1.5e-7.
INDWELL_PORTABLE Vec erf(Vec x) {
  const Vec t = Vec(1) / (Vec(1) + Vec(0.3275911F) * abs(x));
  const Vec high = Vec(1.421413741F) + t * (Vec(-1.453152027F) + t * Vec(1.061405429F));
  const Vec tail = t * (Vec(0.254829592F) + t * (Vec(-0.284496736F) + t * high)) * exp(-x * x);
  return hn::CopySign((Vec(1) - tail).raw, x.raw);
}

/// Loads a vector's worth of records of 2, 3 or 4 values each, with a vector for each of their fields.
template <int Fields>
INDWELL_PORTABLE void load_fields(const float* records, Vec (&fields)[Fields]) {
  if constexpr (Fields == 2) hn::LoadInterleaved2(tag, records, fields[0].raw, fields[1].raw);
  if constexpr (Fields == 3) hn::LoadInterleaved3(tag, records, fields[0].raw, fields[1].raw, fields[2].raw);
  if constexpr (Fields == 4)
    hn::LoadInterleaved4(tag, records, fields[0].raw, fields[1].raw, fields[2].raw, fields[3].raw);
}

struct Zipped {
  Vec low, high;
};

/// One of the log2(lanes) rounds of a transposition; `Step` counts down from `lanes / 2` to 1.
template <int Step, class Tag = hn::ScalableTag<float>>
INDWELL_PORTABLE Zipped zip(Vec a, Vec b) {
  if constexpr (lanes != 8) {
    return {hn::InterleaveWholeLower(Tag(), a.raw, b.raw), hn::InterleaveWholeUpper(Tag(), a.raw, b.raw)};
  } else if constexpr (Step == 4) {  // AVX2 is quick only within halves, or on whole halves.
    return {hn::ConcatLowerLower(Tag(), b.raw, a.raw), hn::ConcatUpperUpper(Tag(), b.raw, a.raw)};
  } else {
    return {hn::InterleaveLower(Tag(), a.raw, b.raw), hn::InterleaveUpper(Tag(), a.raw, b.raw)};
  }
}

template <int Step = lanes / 2>
INDWELL_PORTABLE void transpose(Vec (&square)[lanes]) {
  Zipped pairs[lanes / 2];
  INDWELL_UNROLL for (int i = 0; i < lanes / 2; ++i) pairs[i] = zip<Step>(square[i], square[i + lanes / 2]);
  INDWELL_UNROLL for (int i = 0; i < lanes; ++i) square[i] =
      i % 2 == 0 ? pairs[i / 2].low : pairs[i / 2].high;
  if constexpr (Step > 1) transpose<Step / 2>(square);
}

/// Lane i is the sum of the lanes of `square[i]`, each added in the same order. Overwrites `square`.
template <int Step = lanes / 2>
INDWELL_PORTABLE Vec sums_of_lanes(Vec (&square)[lanes]) {
  INDWELL_UNROLL for (int i = 0; i < Step; ++i) {
    const auto [low, high] = zip<Step>(square[i], square[i + Step]);
    square[i] = low + high;
  }
  if constexpr (Step > 1) return sums_of_lanes<Step / 2>(square);
  return square[0];
}

}  // namespace indwell::simd::inline INDWELL_SIMD_LEVEL
