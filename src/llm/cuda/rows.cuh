// Reads weights and cached values of each type.
#pragma once

#include <cuda_fp16.h>

#include "core/cuda/memory.cuh"
#include "core/cuda/reduce.cuh"
#include "llm/cuda/model.hpp"

namespace indwell::llm::resident {

/// Calls `body(Constant<type>{})`.
template <class Body>
__device__ __forceinline__ void with_type(WeightType type, Body body) {
  if (type == WeightType::float32) return body(Constant<WeightType::float32>{});
  if (type == WeightType::bfloat16) return body(Constant<WeightType::bfloat16>{});
  if (type == WeightType::float16) return body(Constant<WeightType::float16>{});
  body(Constant<WeightType::int8>{});
}

/// Two neighbouring values of a floating-point type.
template <WeightType Type>
struct Pair {
  Pair() = default;
  __device__ explicit Pair(float2 values) {
    static_assert(Type != WeightType::bfloat16, "only a cache is written");
    if constexpr (Type == WeightType::float32) {
      bits = values;
    } else {
      const __half2_raw narrow = __float22half2_rn(values);
      bits = narrow.x | unsigned{narrow.y} << 16;
    }
  }

  [[nodiscard]] __device__ float2 widened() const {
    if constexpr (Type == WeightType::float32) {
      return bits;
    } else if constexpr (Type == WeightType::float16) {
      return {__half2float(__ushort_as_half(bits & 0xffff)), __half2float(__ushort_as_half(bits >> 16))};
    } else {
      return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000)};
    }
  }

  std::conditional_t<Type == WeightType::float32, float2, unsigned> bits;
};

/// Four neighbouring values of a row, as they are stored.
template <WeightType Type>
struct alignas(4 * value_bytes(Type)) Unit {
  /// `values` is where the row's unit `index` starts.
  __device__ static Unit load(const Rows&, const std::byte* values, int /*index*/) {
    return *reinterpret_cast<const Unit*>(values);
  }

  [[nodiscard]] __device__ float4 widened() const {
    const float2 first = low.widened(), second = high.widened();
    return {first.x, first.y, second.x, second.y};
  }

  Pair<Type> low, high;
};

template <>
struct Unit<WeightType::int8> {
  __device__ static Unit load(const Rows& rows, const std::byte* values, int index) {
    return {*reinterpret_cast<const unsigned*>(values),
            reinterpret_cast<const float*>(values)[rows.units - index + (index >> rows.scale_shift)]};
  }

  [[nodiscard]] __device__ float4 widened() const {
    // A byte under the exponent of 2^23 is a float, at an eighth of the cost of a conversion.
    const auto value = [this](unsigned byte) {
      return (__uint_as_float(__byte_perm(bytes ^ 0x80808080, 0x4b000000, 0x7440 + byte)) - (0x1p23F + 128)) *
             scale;
    };
    return {value(0), value(1), value(2), value(3)};
  }

  unsigned bytes;
  float scale;
};

template <WeightType Type>
__device__ __forceinline__ float4 load_unit(const Rows& rows, const std::byte* row, int unit) {
  return Unit<Type>::load(rows, row + unit * 4 * value_bytes(Type), unit).widened();
}

__device__ __forceinline__ float4 load_any_unit(const Rows& rows, const std::byte* row, int unit) {
  float4 values;
  with_type(rows.type, [&](auto type) { values = load_unit<decltype(type)::value>(rows, row, unit); });
  return values;
}

__device__ __forceinline__ void add_products(float4& sums, float4 a, float4 b) {
  sums = {sums.x + a.x * b.x, sums.y + a.y * b.y, sums.z + a.z * b.z, sums.w + a.w * b.w};
}

__device__ __forceinline__ float total(float4 parts) { return (parts.x + parts.y) + (parts.z + parts.w); }

}  // namespace indwell::llm::resident
