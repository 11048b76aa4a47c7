// What both stencil kernels share.
#pragma once

#include "core/cuda/memory.cuh"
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

/// Shared memory is made of 16-byte slots. A warp's first slots lie side by side, then its second ones.
inline constexpr int slot_floats = 4 * 32;

template <class Value>
inline constexpr int slot_cells = 16 / sizeof(Value);

/// The first of the `count` slots that each thread has.
__device__ __forceinline__ gpu::Shared slots_of(int thread, int count) {
  return gpu::Shared(gpu::dynamic_shared()) + (thread / 32 * count * slot_floats + thread % 32 * 4);
}

/// `Count` cells in the slots from `slot` on.
template <class Value, int Count>
__device__ __forceinline__ Cells<Value, Count> read_slots(gpu::Shared slot) {
  Cells<Value, Count> cells;
#pragma unroll
  for (int first = 0; first < Count; first += slot_cells<Value>, slot += slot_floats) {
    slot.template load<slot_cells<Value>>(&cells[first]);
  }
  return cells;
}

/// The other way, from `cell(0)` to `cell(Count - 1)`.
template <class Value, int Count, class Cell>
__device__ __forceinline__ void write_slots(gpu::Shared slot, Cell cell) {
#pragma unroll
  for (int first = 0; first < Count; first += slot_cells<Value>, slot += slot_floats) {
    Value values[slot_cells<Value>];
#pragma unroll
    for (int i = 0; i < slot_cells<Value>; ++i) values[i] = cell(first + i);
    slot.store(values);
  }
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
