// A block's float32 matrix product, from global memory to an epilogue.
//
// The block's eight warps each hold 32 x 32 sums. They cover one square tile, and share out its depth among
// those that are left, so that even a small product keeps many multiprocessors busy. Slabs of both operands
// stream through a ring in shared memory, with one barrier a slab.
#pragma once

#include <cstdint>

#include "core/cuda/memory.cuh"
#include "core/cuda/tile.cuh"
#include "core/portable.hpp"

namespace indwell::gpu {

/// A matrix in global memory. Its rows start on 16 bytes, and its contiguous extent is a multiple of 4.
template <Along Order>
struct GlobalOperand {
  const float* data;
  int pitch;
  int edge;  ///< the extent of the index that the result keeps
};

struct BlockProduct {
  static constexpr int threads = 256;
  static constexpr int slab_floats = 2560;
  static constexpr int shallow_ring = 3, deep_ring = 5;
  /// Given to an epilogue as the row of `b`'s column sums.
  static constexpr int column_sums_row = -1;

  __host__ __device__ static constexpr int shared_bytes(int stages) { return stages * 2 * slab_floats * 4; }

  float* ring;
  int stages;

  /// Calls `finish(row, col, sums)` for each four neighbours in a row of the tile at (`row0`, `col0`).
  template <int Side, bool ColumnSums = false, Along OrderA, Along OrderB, class Finish>
  __device__ __forceinline__ void run(GlobalOperand<OrderA> a, GlobalOperand<OrderB> b, int depth, int row0,
                                      int col0, Finish finish) const {
    static_assert(Side == 32 || Side == 64, "eight warps cover a side of 32 or 64");
    constexpr int side_warps = Side / 32, shares = 8 / (side_warps * side_warps);
    constexpr int slab = 2048 / Side, share = slab / shares;
    constexpr int pitch_a = (OrderA == Along::depth ? slab : Side) + 4;
    constexpr int pitch_b = (OrderB == Along::depth ? slab : Side) + (OrderA == OrderB ? 4 : 8);
    const int warp = static_cast<int>(threadIdx.x / 32);
    const int my_row = warp % side_warps * 32, my_col = warp / side_warps % side_warps * 32;
    const int my_share = warp / (side_warps * side_warps);

    // 1. Stream the slabs.
    int filling = 0;
    const auto fetch = [&](int k) {
      if (k < depth) {
        load<Side, slab, pitch_a>(ring + 2 * filling * slab_floats, a, row0, k, depth);
        load<Side, slab, pitch_b>(ring + (2 * filling + 1) * slab_floats, b, col0, k, depth);
      }
      commit_copies();
      filling = filling + 1 == stages ? 0 : filling + 1;
    };
#pragma unroll 1
    for (int stage = 0; stage < stages - 1; ++stage) fetch(stage * slab);
    Tile<32, 32> tile;
    const bool inside = row0 + my_row < a.edge && col0 + my_col < b.edge;
#pragma unroll 1
    for (int k = 0; k < depth; k += slab) {
      stages == deep_ring ? await_copies<deep_ring - 2>() : await_copies<shallow_ring - 2>();
      __syncthreads();
      fetch(k + (stages - 1) * slab);
      const float* ready = ring + 2 * filling * slab_floats;
      if (inside && k + my_share * share < depth) {
        tile.template add_product<1>(
            Operand<OrderA>{ready, pitch_a}.from(my_row, my_share * share),
            Operand<OrderB>{ready + slab_floats, pitch_b}.from(my_col, my_share * share), share);
      }
    }
    __syncthreads();

    // 2. Add up the shares, through the ring. Each has a last row for the column sums.
    constexpr int pitch = Side + 8, plane = (Side + 1) * pitch;
    static_assert(shares * plane * 4 <= shared_bytes(shallow_ring));
    float* mine = ring + my_share * plane + my_col;
    tile.for_each_pair(
        [&](int row, int col, float2 sums) { as_float2(mine + (my_row + row) * pitch + col) = sums; });
    const bool with_sums = ColumnSums && row0 == 0;
    if (with_sums && my_row == 0) {
      tile.for_each_column_sum([&](int col, float sum) { mine[Side * pitch + col] = sum; });
    }
    __syncthreads();
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < (Side + with_sums) * Side / 4; i += threads) {
      const int row = i / (Side / 4), col = i % (Side / 4) * 4;
      if (col0 + col >= b.edge || (row < Side && row0 + row >= a.edge)) continue;
      float4 sums = load4(ring + row * pitch + col);
#pragma unroll
      for (int other = 1; other < shares; ++other) sums += load4(ring + other * plane + row * pitch + col);
      finish(ColumnSums && row == Side ? column_sums_row : row0 + row, col0 + col, sums);
    }
    __syncthreads();
  }

 private:
  /// Starts copying a slab, with zeros for whatever lies outside the matrix.
  template <int Side, int Slab, int Pitch, Along Order>
  __device__ __forceinline__ static void load(float* shared, GlobalOperand<Order> matrix, int edge0,
                                              int depth0, int depth) {
    constexpr bool by_depth = Order == Along::depth;
    constexpr int vectors = (by_depth ? Slab : Side) / 4, lines = by_depth ? Side : Slab;
    static_assert(lines * Pitch <= slab_floats);
    const int offset = static_cast<int>(threadIdx.x % vectors * 4);
    const int col = (by_depth ? depth0 : edge0) + offset;
#pragma unroll
    for (int pass = 0; pass < lines * vectors / threads; ++pass) {
      const int line = pass * (threads / vectors) + static_cast<int>(threadIdx.x / vectors);
      const int row = (by_depth ? edge0 : depth0) + line;
      const bool present = row < (by_depth ? matrix.edge : depth) && col < (by_depth ? depth : matrix.edge);
      copy4_async(shared + line * Pitch + offset, matrix.data + (present ? row * matrix.pitch + col : 0),
                  present);
    }
  }
};

}  // namespace indwell::gpu
