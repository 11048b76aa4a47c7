// Reductions in a fixed order, so that they give the same bits every time.
#pragma once

#include <climits>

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

/// Every lane gets the whole warp's result.
__device__ __forceinline__ unsigned max_lanes(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(whole_warp, value);
#else
  return reduce_lanes(value, 32, [](unsigned a, unsigned b) { return max(a, b); });
#endif
}

__device__ __forceinline__ unsigned min_lanes(unsigned value) { return ~max_lanes(~value); }

__device__ __forceinline__ unsigned add_lanes(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(whole_warp, value);
#else
  return sum_lanes(value);
#endif
}

__device__ __forceinline__ unsigned long long add_lanes(unsigned long long value) {
  // Each piece has room for its carries.
  const auto piece = [value](int shift) {
    return static_cast<unsigned long long>(add_lanes(static_cast<unsigned>(value >> shift) & 0xffffff))
           << shift;
  };
  return piece(0) + piece(24) + piece(48);
}

/// An integer that sorts as the float does.
__device__ __forceinline__ unsigned rank_of(float value) {
  const int bits = __float_as_int(value);
  return static_cast<unsigned>(bits ^ (bits >> 31 | INT_MIN));
}

__device__ __forceinline__ float value_of(unsigned rank) {
  const auto bits = static_cast<int>(rank);
  return __int_as_float(bits ^ (~bits >> 31 | INT_MIN));
}

__device__ __forceinline__ float max_lanes(float value) { return value_of(max_lanes(rank_of(value))); }

/// The sum of this lane's value and those of the lanes below it.
template <class T>
__device__ __forceinline__ T running_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const T below = __shfl_up_sync(whole_warp, value, distance);
    if (lane() >= distance) value += below;
  }
  return value;
}

}  // namespace indwell::gpu
