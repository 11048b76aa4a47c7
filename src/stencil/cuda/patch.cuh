// A sweeping thread's cells of one plane, and the ways in which they move.
#pragma once

#include "stencil/cuda/cells.cuh"

namespace indwell::stepping {

template <class Value>
inline constexpr int patch_width = slot_cells<Value>;

/// Calls `visit(row, col)` for each cell of a patch.
template <class Value, class Visit>
__device__ __forceinline__ void for_cells(Visit visit) {
#pragma unroll
  for (int row = 0; row < patch_rows; ++row) {
#pragma unroll
    for (int col = 0; col < patch_width<Value>; ++col) visit(row, col);
  }
}

template <class Value>
struct Patch {
  static constexpr int width = patch_width<Value>;

  Value cells[patch_rows][width];

  __device__ Value* operator[](int row) { return cells[row]; }
  __device__ const Value* operator[](int row) const { return cells[row]; }

  __device__ static Patch read(gpu::Shared slot) {
    Patch patch;
#pragma unroll
    for (int row = 0; row < patch_rows; ++row) (slot + row * slot_floats).template load<width>(patch[row]);
    return patch;
  }

  template <bool Aligned>
  __device__ void store_if(bool wanted, Value* corner, std::int64_t pitch) const {
#pragma unroll
    for (int row = 0; row < patch_rows; ++row, corner += pitch) {
      if constexpr (Aligned) {
        gpu::store_if(wanted, corner, cells[row]);
      } else {
#pragma unroll
        for (int col = 0; col < width; ++col) gpu::store_if(wanted, corner + col, cells[row][col]);
      }
    }
  }

  /// Starts to copy a patch to a slot for each row.
  template <bool Aligned>
  __device__ static void fetch(gpu::Shared slot, const Value* corner, std::int64_t pitch) {
#pragma unroll
    for (int row = 0; row < patch_rows; ++row, corner += pitch, slot += slot_floats) {
      const auto* words = reinterpret_cast<const float*>(corner);
      if constexpr (Aligned) {
        slot.copy4_async(words);
      } else {
#pragma unroll
        for (int word = 0; word < 4; ++word) (slot + word).copy_async(words + word);
      }
    }
  }
};

}  // namespace indwell::stepping
