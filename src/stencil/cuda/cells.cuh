// What both stencil kernels share.
#pragma once

#include "core/cuda/reduce.cuh"
#include "stencil/cuda/pass.hpp"

namespace indwell::stepping {

/// Cells that move between registers and memory together.
template <class Value, int Count>
struct alignas(Count * sizeof(Value) < 16 ? Count * sizeof(Value) : 16) Cells {
  Value values[Count];

  __device__ Value& operator[](int index) { return values[index]; }
  __device__ Value operator[](int index) const { return values[index]; }
};

__device__ __forceinline__ bool holds_its_cells(Boundary boundary) {
  return boundary == Boundary::fixed || boundary == Boundary::zero;
}

/// `index`, or what stands in for it where it is one past an end of the axis.
__device__ __forceinline__ std::int64_t within(std::int64_t index, std::int64_t extent, Boundary boundary) {
  const bool periodic = boundary == Boundary::periodic;
  if (index < 0) return periodic ? extent - 1 : 0;
  if (index >= extent) return periodic ? 0 : extent - 1;
  return index;
}

template <class Value>
__device__ __forceinline__ bool is_finite(Value value) {
  return ::fabs(value) < static_cast<Value>(INFINITY);
}

template <class Value>
__device__ __forceinline__ bool has_settled(const Watch<Value>& watch) {
  return watch.moved != nullptr && __ldcg(watch.moved - 1) != all_moved;
}

}  // namespace indwell::stepping
