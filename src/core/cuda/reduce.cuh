// Reductions in a fixed order, so that they give the same bits every time.
#pragma once

#include "core/cuda/memory.cuh"

namespace indwell::gpu {

inline constexpr unsigned whole_warp = 0xffffffff;

template <class T>
__device__ __forceinline__ T from_partner(T value, int distance) {
  return __shfl_xor_sync(whole_warp, value, distance);
}

__device__ __forceinline__ float4 from_partner(float4 value, int distance) {
  return {from_partner(value.x, distance), from_partner(value.y, distance), from_partner(value.z, distance),
          from_partner(value.w, distance)};
}

/// Combines the values of each `lanes` neighbouring lanes (a power of two), and gives them all the result.
/// The whole warp calls it.
template <class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, int lanes, Combine combine) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, from_partner(value, distance));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T sum_lanes(T value, int lanes = 32) {
  return reduce_lanes(value, lanes, [](T a, T b) {
    a += b;
    return a;
  });
}

}  // namespace indwell::gpu
