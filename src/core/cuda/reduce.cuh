// Reductions in a fixed order, so that they give the same bits every time.
#pragma once

namespace indwell::gpu {

inline constexpr unsigned whole_warp = 0xffffffff;

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x % 32); }

template <class T>
__device__ __forceinline__ T from_partner(T value, int distance) {
  return __shfl_xor_sync(whole_warp, value, distance);
}

/// Adds up two values with the lane `distance` away, in one shuffle: the lower lane gets the sum of `low`,
/// and the higher that of `high`.
__device__ __forceinline__ float sum_and_share_out(float low, float high, int distance) {
  const bool higher = (lane() & distance) != 0;
  return (higher ? high : low) + from_partner(higher ? low : high, distance);
}

/// Combines the values of each `lanes` neighbouring lanes (a power of two), and gives them all the result.
/// The whole warp calls it.
template <class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, int lanes, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    if (distance >= lanes) break;
    value = combine(value, from_partner(value, distance));
  }
  return value;
}

template <class T>
__device__ __forceinline__ T sum_lanes(T value, int lanes = 32) {
  return reduce_lanes(value, lanes, [](T a, T b) { return a + b; });
}

}  // namespace indwell::gpu
