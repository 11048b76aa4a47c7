// Reads and writes each type of weight. For kernels.simd.cpp only.
#pragma once

#include <cstring>
#include <type_traits>

#include "core/vec.hpp"
#include "llm/cpu/kernels.hpp"

namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL {

namespace hn = simd::hn;
using simd::lanes;
using simd::tag;
using simd::Vec;

constexpr hn::RebindToSigned<decltype(tag)> integer_tag;
constexpr int cache_line = 64;

template <class T>
INDWELL_PORTABLE T least_of(T a, T b) {
  return a < b ? a : b;
}

/// Calls `body` with a null pointer to the type, which is not int8.
template <class Body>
INDWELL_PORTABLE void with_float_type(WeightType type, Body body) {
  if (type == WeightType::float32) return body(static_cast<float*>(nullptr));
  if (type == WeightType::float16) return body(static_cast<hwy::float16_t*>(nullptr));
  body(static_cast<hwy::bfloat16_t*>(nullptr));
}

template <class T>
INDWELL_PORTABLE Vec load(const T* source) {
  const auto values = hn::LoadU(hn::Rebind<T, decltype(tag)>(), source);
  if constexpr (std::is_same_v<T, float>) {
    return values;
  } else if constexpr (std::is_integral_v<T>) {
    return hn::ConvertTo(tag, hn::PromoteTo(integer_tag, values));
  } else if constexpr (std::is_same_v<T, hwy::float16_t> && lanes == 4 && !HWY_ARCH_ARM) {
    // Where there is no instruction for it, Highway reads infinities and NaN as large numbers.
    const Vec wide = hn::PromoteTo(tag, values);
    return select(abs(wide) < Vec(65536), wide, wide * Vec(INFINITY));
  } else {
    return hn::PromoteTo(tag, values);
  }
}

/// Rounds to nearest even.
template <class T>
INDWELL_PORTABLE void store(Vec values, T* target) {
  const hn::Rebind<T, decltype(tag)> narrow;
  if constexpr (std::is_same_v<T, float>) {
    values.store(target);
  } else if constexpr (std::is_integral_v<T>) {
    hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(values.raw)), narrow, target);
  } else {
    hn::StoreU(hn::DemoteTo(narrow, values.raw), narrow, target);
  }
}

/// Out of line, as it is rare, and would swell every loop.
template <class T>
[[gnu::noinline]] Vec load_few(const T* source, int count) {
  T padded[lanes] = {};
  std::memcpy(padded, source, count * sizeof(T));
  return load(padded);
}

template <class T>
[[gnu::noinline]] void store_few(Vec values, T* target, int count) {
  T padded[lanes];
  store(values, padded);
  std::memcpy(target, padded, count * sizeof(T));
}

/// These touch no more than the `left` values that there are. The other lanes load as zeros.
template <class T>
INDWELL_PORTABLE Vec load(const T* source, std::int64_t left) {
  if (left >= lanes) [[likely]]
    return load(source);
  if constexpr (std::is_same_v<T, float>) return Vec::load(source, static_cast<int>(left));
  return load_few(source, static_cast<int>(left));
}

template <class T>
INDWELL_PORTABLE void store(Vec values, T* target, std::int64_t left) {
  if (left >= lanes) [[likely]]
    return store(values, target);
  store_few(values, target, static_cast<int>(left));
}

INDWELL_PORTABLE float scale_of(const Tensor& tensor, std::int64_t group) {
  float scale = 0;
  std::memcpy(&scale, tensor.scales + group * sizeof(float), sizeof(float));
  return scale;
}

template <class From, class To>
INDWELL_PORTABLE void copy_scaled(const From* source, std::int64_t count, float factor, To* target) {
  for (std::int64_t i = 0; i < count; i += lanes) {
    store(load(source + i, count - i) * Vec(factor), target + i, count - i);
  }
}

inline void expand(const Tensor& tensor, std::int64_t first, std::int64_t count, float* floats) {
  if (tensor.type != WeightType::int8) {
    return with_float_type(tensor.type, [&]<class T>(T*) {
      copy_scaled(reinterpret_cast<const T*>(tensor.values) + first, count, 1, floats);
    });
  }
  const auto* values = reinterpret_cast<const std::int8_t*>(tensor.values);
  for (std::int64_t at = first, group = first / tensor.group; at < first + count; ++group) {
    const std::int64_t end = least_of((group + 1) * tensor.group, first + count);
    copy_scaled(values + at, end - at, scale_of(tensor, group), floats + (at - first));
    at = end;
  }
}

inline void narrow(const float* floats, int count, WeightType type, std::byte* values) {
  with_float_type(type, [&]<class T>(T*) { copy_scaled(floats, count, 1, reinterpret_cast<T*>(values)); });
}

inline Extremes extremes(const float* floats, int count) {
  const Vec first(floats[0]);
  Vec least = first, most = first, zeros(0);
  const auto add = [&](Vec a, Vec b) __attribute__((always_inline)) {
    least = hn::Min(least.raw, hn::Min(a.raw, b.raw));
    most = max(most, max(a, b));
    zeros = hn::Or3(zeros.raw, hn::Sub(a.raw, a.raw), hn::Sub(b.raw, b.raw));
  };
  int i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) add(load(floats + i), load(floats + i + lanes));
  for (; i < count; i += lanes) add(hn::LoadNOr(first.raw, tag, floats + i, count - i), first);
  return {hn::ReduceMin(tag, least.raw), hn::ReduceMax(tag, most.raw), sum_of_lanes(zeros) == 0};
}

/// Writes the floats as multiples of a unit, the largest as T's largest, and returns that unit.
template <class T>
float to_multiples(const float* floats, int count, T* multiples) {
  const auto [least, most, finite] = extremes(floats, count);
  const float unit = finite ? (most > -least ? most : -least) / hwy::LimitsMax<T>() : NAN;
  const Vec divisor(unit > 0 ? unit : 1);
  for (int i = 0; i < count; i += lanes)
    store(load(floats + i, count - i) / divisor, multiples + i, count - i);
  return unit;
}

inline void quantise(const float* floats, int count, int group, std::byte* values, float* scales) {
  for (int first = 0; first < count; first += group) {
    *scales++ = to_multiples(floats + first, group, reinterpret_cast<std::int8_t*>(values) + first);
  }
}

}  // namespace indwell::llm::cpu::inline INDWELL_SIMD_LEVEL
