// A block's float32 matrix product, from global memory to an epilogue.
//
// The block's eight warps each hold 32 x 32 sums. They cover one square tile, and share out its depth among
// those that are left, so that even a small product keeps many multiprocessors busy. Slabs of both operands
// stream through a ring in shared memory, with one barrier a slab.
#pragma once

#include "core/cuda/tile.cuh"

namespace indwell::gpu {

/// A matrix in global memory. Its rows start on 16 bytes, and its contiguous extent is a multiple of 4.
template <Along Order>
struct GlobalOperand {
  const float* data;
  int pitch;
  int edge;  ///< the extent of the index that the result keeps
};

/// One thread's part in copying an operand's slabs, with zeros for whatever lies outside the matrix.
template <Along Order, int Side, int Slab, int Padding, int Threads>
class SlabLoader {
  static constexpr bool by_depth = Order == Along::depth;
  static constexpr int width = by_depth ? Slab : Side, lines = by_depth ? Side : Slab;
  static constexpr int lines_a_pass = Threads / (width / 4);

 public:
  static constexpr int pitch = width + Padding, floats = lines * pitch;

  __device__ SlabLoader(GlobalOperand<Order> matrix, int edge0, int depth) : pitch_(matrix.pitch) {
    const int line = static_cast<int>(threadIdx.x / (width / 4)),
              offset = static_cast<int>(threadIdx.x % (width / 4) * 4);
    const int row = line + (by_depth ? edge0 : 0), col = offset + (by_depth ? 0 : edge0);
    next_ = matrix.data + (row * pitch_ + col);
    place_ = line * pitch + offset;
    rows_left_ = (by_depth ? matrix.edge : depth) - row;
    cols_left_ = (by_depth ? depth : matrix.edge) - col;
  }

  __device__ __forceinline__ void start_next(Shared slab) {
    const int rows = cols_left_ > 0 ? rows_left_ : 0;
#pragma unroll
    for (int line = 0; line < lines; line += lines_a_pass) {
      (slab + place_ + line * pitch).copy4_async(next_ + line * pitch_, line < rows);
    }
    next_ += by_depth ? Slab : Slab * pitch_;
    (by_depth ? cols_left_ : rows_left_) -= Slab;
  }

 private:
  const float* next_;
  int pitch_, place_, rows_left_, cols_left_;
};

struct BlockProduct {
  static constexpr int threads = 256;
  static constexpr int most_stages = 4, stage_floats = 9344;
  /// Given to an epilogue as the row of `b`'s column sums.
  static constexpr int column_sums_row = -1;

  /// The ring also holds the warps' sums at the end.
  __host__ __device__ static constexpr int shared_bytes(int stages) {
    return 4 * (stages > 1 ? stages * stage_floats : 8 * 33 * 36);
  }

  Shared ring;
  int stages;

  /// Calls `finish(row, col, sums)` for each four neighbours in a row of the tile at (`row0`, `col0`). A
  /// thread always finishes the columns from `col0 + finished_col<Side>()`.
  template <int Side, bool ColumnSums = false, Along OrderA, Along OrderB, class Finish>
  __device__ __forceinline__ void run(GlobalOperand<OrderA> a, GlobalOperand<OrderB> b, int depth, int row0,
                                      int col0, Finish finish) const {
    static_assert(Side == 32 || Side == 64, "eight warps cover a side of 32 or 64");
    constexpr int side_warps = Side / 32, shares = 8 / (side_warps * side_warps);
    constexpr int slab = 4096 / Side, share = slab / shares;
    const int warp = static_cast<int>(threadIdx.x / 32);
    const int my_share = warp % shares, my_col = warp / shares % side_warps * 32;
    const int my_row = warp / shares / side_warps * 32;

    // 1. Stream the slabs.
    SlabLoader<OrderA, Side, slab, 4, threads> left(a, row0, depth);
    SlabLoader<OrderB, Side, slab, OrderA == OrderB ? 4 : 8, threads> right(b, col0, depth);
    static_assert(left.floats + right.floats <= stage_floats);
    Tile<32, 32, OrderA, OrderB> tile;
    const bool inside = row0 + my_row < a.edge && col0 + my_col < b.edge;
    const int ahead = (stages - 1) * slab;
    int stage = 0;
#pragma unroll 1
    for (int k = -ahead; k < depth; k += slab) {
      if (k >= 0) {
        stages == 4 ? await_copies<2>() : stages == 3 ? await_copies<1>() : await_copies();
        __syncthreads();
      }
      if (k + ahead < depth) {
        left.start_next(ring + stage * stage_floats);
        right.start_next(ring + stage * stage_floats + left.floats);
      }
      commit_copies();
      stage = stage + 1 == stages ? 0 : stage + 1;
      if (stages == 1) {
        await_copies();
        __syncthreads();
      }
      if (k < 0 || !inside || k + my_share * share >= depth) continue;
      const Shared ready = ring + stage * stage_floats;
      tile.template add_product<share / 8>(
          Operand<OrderA>{ready, left.pitch}.from(my_row, my_share * share),
          Operand<OrderB>{ready + left.floats, right.pitch}.from(my_col, my_share * share), share);
    }
    __syncthreads();

    // 2. Add up the shares, through the ring. Each has a last row for the column sums.
    constexpr int pitch = Side + 4, plane = (Side + 1) * pitch;
    static_assert(shares * plane * 4 <= shared_bytes(1));
    const Shared mine = ring + my_share * plane + my_col;
    const Shared first = mine + (my_row + tile.first_row()) * pitch + tile.first_col();
    tile.for_each_pair([&](int row, int col, float2 sums) { (first + row * pitch + col).store(sums); });
    const bool with_sums = ColumnSums && row0 == 0;
    if (with_sums && my_row == 0) {
      tile.for_each_column_sum([&](int col, float sum) { (mine + Side * pitch + col).store(sum); });
    }
    __syncthreads();
    const int col = finished_col<Side>();
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x / (Side / 4)); row < Side + with_sums;
         row += threads / (Side / 4)) {
      if (col0 + col >= b.edge || (row < Side && row0 + row >= a.edge)) continue;
      const Shared place = ring + row * pitch + col;
      float4 sums = place.load4();
#pragma unroll
      for (int other = 1; other < shares; ++other) sums += (place + other * plane).load4();
      finish(ColumnSums && row == Side ? column_sums_row : row0 + row, col0 + col, sums);
    }
    __syncthreads();
  }

  /// Calls `visit(row, col)` for what this thread will finish of a tile, column sums aside.
  template <int Side, Along OrderA, Along OrderB, class Visit>
  __device__ __forceinline__ void for_each_finished(GlobalOperand<OrderA> a, GlobalOperand<OrderB> b,
                                                    int row0, int col0, Visit visit) const {
    const int col = col0 + finished_col<Side>();
#pragma unroll
    for (int pass = 0; pass < Side; pass += threads / (Side / 4)) {
      const int row = row0 + pass + static_cast<int>(threadIdx.x / (Side / 4));
      if (row < a.edge && col < b.edge) visit(row, col);
    }
  }

  template <int Side>
  __device__ static int finished_col() {
    return static_cast<int>(threadIdx.x % (Side / 4) * 4);
  }
};

}  // namespace indwell::gpu
