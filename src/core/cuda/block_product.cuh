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
template <Along Order, int Side, int Slab, int Threads>
class SlabLoader {
  static constexpr bool by_depth = Order == Along::depth;
  static constexpr int width = by_depth ? Slab : Side, lines = by_depth ? Side : Slab;
  static constexpr int lines_a_pass = Threads / (width / 4);
  static_assert(lines_a_pass % 8 == 0, "a thread's lines are all swapped, or none");

 public:
  static constexpr int pitch = width + 8, floats = lines * pitch;

  __device__ SlabLoader(GlobalOperand<Order> matrix, int edge0, int depth) : pitch_(matrix.pitch) {
    const int line = static_cast<int>(threadIdx.x / (width / 4)),
              offset = static_cast<int>(threadIdx.x % (width / 4) * 4);
    const int row = line + (by_depth ? edge0 : 0), col = offset + (by_depth ? 0 : edge0);
    next_ = matrix.data + (row * pitch_ + col);
    place_ = line * pitch + (by_depth ? offset ^ (line & 4) : offset);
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
  static constexpr int most_stages = 4, stage_floats = 10240;
  /// Given to an epilogue as the row of `b`'s column sums.
  static constexpr int column_sums_row = -1;

  __host__ __device__ static constexpr int shared_bytes(int stages) { return 4 * stages * stage_floats; }

  Shared ring;
  int stages;

  /// For each four neighbours in a row of the tile at (`row0`, `col0`), calls `fetch(row, col)` early, so
  /// that its loads overlap the product, and then `finish(row, col, sums, fetched)`.
  template <int Side, bool ColumnSums = false, Along OrderA, Along OrderB, class Fetch, class Finish>
  __device__ __forceinline__ void run(GlobalOperand<OrderA> a, GlobalOperand<OrderB> b, int depth, int row0,
                                      int col0, Fetch fetch, Finish finish) const {
    constexpr int rows_a_pass = threads / (Side / 4), passes = Side / rows_a_pass;
    const int row = static_cast<int>(threadIdx.x / (Side / 4)),
              col = static_cast<int>(threadIdx.x % (Side / 4) * 4);
    const int rows = col0 + col < b.edge ? a.edge - row0 - row : 0;
    const bool with_sums = ColumnSums && row0 == 0;
    const bool my_sums = with_sums && row == 0 && rows > 0;
    decltype(fetch(0, 0)) fetched[passes + 1] = {};
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (pass * rows_a_pass < rows) fetched[pass] = fetch(row0 + row + pass * rows_a_pass, col0 + col);
    }
    if (my_sums) fetched[passes] = fetch(column_sums_row, col0 + col);

    multiply<Side>(a, b, depth, row0, col0, with_sums);
#pragma unroll
    for (int pass = 0; pass < passes + ColumnSums; ++pass) {
      if (pass < passes ? pass * rows_a_pass >= rows : !my_sums) continue;
      const Shared place = ring + (row + pass * rows_a_pass) * Shares<Side>::pitch + col;
      float4 sums = place.load4();
#pragma unroll
      for (int other = 1; other < Shares<Side>::count; ++other)
        sums += (place + other * Shares<Side>::floats).load4();
      finish(pass < passes ? row0 + row + pass * rows_a_pass : column_sums_row, col0 + col, sums,
             fetched[pass]);
    }
    __syncthreads();
  }

 private:
  /// How the warps that share out the depth leave their sums in the ring, with a last row for column sums.
  template <int Side>
  struct Shares {
    static constexpr int count = 8 * 32 * 32 / (Side * Side), pitch = Side + 4, floats = (Side + 1) * pitch;
  };

  template <int Side, Along OrderA, Along OrderB>
  __device__ __forceinline__ void multiply(GlobalOperand<OrderA> a, GlobalOperand<OrderB> b, int depth,
                                           int row0, int col0, bool with_sums) const {
    static_assert(Side == 32 || Side == 64, "eight warps cover a side of 32 or 64");
    constexpr int side_warps = Side / 32, shares = Shares<Side>::count;
    constexpr int slab = 4096 / Side, share = slab / shares;
    const int warp = static_cast<int>(threadIdx.x / 32);
    const int my_share = warp % shares, my_col = warp / shares % side_warps * 32;
    const int my_row = warp / shares / side_warps * 32;

    SlabLoader<OrderA, Side, slab, threads> left(a, row0, depth);
    SlabLoader<OrderB, Side, slab, threads> right(b, col0, depth);
    static_assert(left.floats + right.floats <= stage_floats);
    Tile<32, 32, OrderA, OrderB, Padding::whole_sector, Split::rounded> tile;
    const bool inside = row0 + my_row < a.edge && col0 + my_col < b.edge;
    const int ahead = (stages - 1) * slab;
    // The two warps of a scheduler copy at different times, so that one of them multiplies meanwhile.
    const bool copies_first = warp < 4 || stages == 1;
    int stage = 0;
#pragma unroll 1
    for (int k = -ahead; k < depth; k += slab) {
      if (k >= 0) {
        stages == 4 ? await_copies<2>() : stages == 3 ? await_copies<1>() : await_copies();
        __syncthreads();
      }
      const Shared vacant = ring + stage * stage_floats;
      stage = stage + 1 == stages ? 0 : stage + 1;
      const Shared ready = ring + stage * stage_floats;
      const auto copy = [&] {
        if (k + ahead < depth) {
          left.start_next(vacant);
          right.start_next(vacant + left.floats);
        }
        commit_copies();
      };
      if (copies_first) copy();
      if (stages == 1) {
        await_copies();
        __syncthreads();
      }
      if (k >= 0 && inside && k + my_share * share < depth) {
        tile.template add_product<share / 8>(
            Operand<OrderA>{ready, left.pitch}.from(my_row, my_share * share),
            Operand<OrderB>{ready + left.floats, right.pitch}.from(my_col, my_share * share), share);
      }
      if (!copies_first) copy();
    }
    __syncthreads();

    constexpr int pitch = Shares<Side>::pitch;
    static_assert(shares * Shares<Side>::floats * 4 <= shared_bytes(1));
    const Shared mine = ring + my_share * Shares<Side>::floats + my_col;
    const Shared first = mine + (my_row + tile.first_row()) * pitch + tile.first_col();
    tile.for_each_run([&](int row, int col, auto sums) { (first + row * pitch + col).store(sums); });
    if (with_sums && my_row == 0) {
      tile.for_each_column_sum([&](int col, float2 sums) { (mine + Side * pitch + col).store(sums); });
    }
    __syncthreads();
  }
};

}  // namespace indwell::gpu
