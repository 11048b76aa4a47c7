// A warp's float32 matrix product, from shared memory to registers.
#pragma once

#include <cstdint>

#include "core/cuda/fragment.cuh"
#include "core/cuda/memory.cuh"

namespace indwell::gpu {

/// Which index of an operand is contiguous: the one that is summed over, or the one that the result keeps.
enum class Along : bool { depth, edge };

/// A matrix in shared memory. Reads are free of bank conflicts if the pitch is 4 modulo 8; but if only one
/// operand of a product lies along its edge, that one wants 8 modulo 16.
template <Along Order>
struct Operand {
  Shared data;
  int pitch;

  [[nodiscard]] __device__ Operand from(int edge, int depth) const {
    return {data + (Order == Along::depth ? edge * pitch + depth : depth * pitch + edge), pitch};
  }
};

/// Eight rows in an order in which a half warp's pairs, at a pitch of 4 modulo 8, fall in different banks.
__device__ __forceinline__ int interleaved(int row) { return row % 4 * 2 + row / 4; }

/// How a reader of an operand that lies along its edge spreads a strip over the warp.
enum class Spread : std::uint8_t {
  plain,            ///< a member takes depths four apart, as the reader of an operand along its depth does
  adjacent_depths,  ///< spares a pitch of 4 modulo 8 bank conflicts; the other side must agree
  adjacent_both,    ///< a quad also takes adjacent lines, in one load
};

/// Walks down an operand, a strip at a time. A `Left` operand that lies along its depth is interleaved.
template <Along Order, Spread Kind, bool Left>
class StripReader {
 public:
  __device__ explicit StripReader(Operand<Order> operand) : place_(operand.data), pitch_(operand.pitch) {
    if constexpr (Order == Along::depth) {
      // The blocks come in the order in which tensor cores want that side's registers.
      const int line = Left ? interleaved(lane() % 8) + (lane() & 8) : lane() % 8 + lane() / 16 * 8;
      place_ += line * pitch_ + (Left ? lane() / 16 : lane() / 8 % 2) * 4;
    } else {
      place_ += (Kind == Spread::plain ? 1 : 2) * member() * pitch_ +
                (Kind == Spread::adjacent_both ? 2 : 1) * quad();
    }
  }

  /// The `index`th sixteen lines.
  [[nodiscard]] __device__ __forceinline__ float4 read(int index) const {
    if constexpr (Order == Along::depth) {
      const float4 blocks = (place_ + 16 * index * pitch_).load_blocks();
      return Left ? blocks : float4{blocks.x, blocks.z, blocks.y, blocks.w};
    }
    const Shared first = place_ + 16 * index, second = first + (Kind == Spread::plain ? 4 : 1) * pitch_;
    if constexpr (Kind == Spread::adjacent_both) {
      const float2 near = first.load2(), far = second.load2();
      return {near.x, near.y, far.x, far.y};
    }
    return {first.load(), (first + 8).load(), second.load(), (second + 8).load()};
  }

  __device__ void advance() { place_ += Order == Along::depth ? 8 : 8 * pitch_; }

 private:
  Shared place_;
  int pitch_;
};

/// `Rows` x `Cols` sums, spread over a warp's registers. The whole warp calls each method.
template <int Rows, int Cols, Along OrderA, Along OrderB>
class Tile {
  static_assert(Rows % 16 == 0 && Cols % 16 == 0, "a tile is made of 16 x 16 fragments");
  static constexpr int down = Rows / 16, across = Cols / 16;
  static constexpr bool adjacent = OrderA == Along::edge && OrderB == Along::edge;
  static constexpr Spread spread = adjacent ? Spread::adjacent_both : Spread::plain;
  /// A small tile has registers to spare, and too few products to hide their latency.
  static constexpr bool separate_corrections = down * across <= 2;
  /// Tensor cores truncate as they add, so their sums move to ordinary floats after this depth at most.
  static constexpr int longest_run = 128;

 public:
  static constexpr int rows = Rows, cols = Cols;

  /// Adds the product of `a`, whose edge gives the rows, and `b`. `depth` is a positive multiple of 8.
  template <int Unroll>
  __device__ __forceinline__ void add_product(Operand<OrderA> a, Operand<OrderB> b, int depth) {
    StripReader<OrderA, spread, true> left(a);
    StripReader<OrderB, spread, false> right(b);
#pragma unroll 1
    do {
      Fragment sums[down][across];
      Fragment corrections[down][across];
      int run = min(depth, longest_run);
      depth -= run;
#pragma unroll Unroll
      do {
        step(sums, separate_corrections ? corrections : sums, left, right);
      } while ((run -= 8) > 0);
#pragma unroll
      for (int i = 0; i < down * across * 8; ++i) {
        const auto in = [&](auto& tile) -> float& {
          return tile[i / 8 / across][i / 8 % across].at[i / 4 % 2][i % 4];
        };
        in(fragments_) += separate_corrections ? in(sums) + in(corrections) : in(sums);
      }
    } while (depth > 0);
  }

  /// This thread's first row and column.
  __device__ static int first_row() {
    return adjacent ? 2 * quad() : OrderA == Along::depth ? interleaved(quad()) : quad();
  }
  __device__ static int first_col() { return (adjacent ? 4 : 2) * member(); }

  /// Calls `visit(down, across, values)` for each run of neighbours in a row that this thread holds, which
  /// lie that far from its first. A run is a float4 if both operands lie along their edges, and else a
  /// float2, which `visit` may change.
  template <class Visit>
  __device__ __forceinline__ void for_each_run(Visit visit) {
#pragma unroll
    for (int n = 0; n < (adjacent ? 1 : 2) * across; ++n) {
#pragma unroll
      for (int i = 0; i < 2 * down; ++i) {
        const int first = i % 2 * 2;
        if constexpr (adjacent) {
          const auto& at = fragments_[i / 2][n].at;
          visit(i / 2 * 16 + i % 2, 16 * n,
                float4{at[0][first], at[1][first], at[0][first + 1], at[1][first + 1]});
        } else {
          float* sums = &fragments_[i / 2][n / 2].at[n % 2][first];
          float2 pair{sums[0], sums[1]};
          visit(8 * i, 8 * n, pair);
          sums[0] = pair.x;
          sums[1] = pair.y;
        }
      }
    }
  }

  /// Where runs are pairs: visits each (x, y) together with the one eight rows below it (z, w).
  template <class Visit>
  __device__ __forceinline__ void for_each_quartet(Visit visit) const {
#pragma unroll
    for (int n = 0; n < 2 * across; ++n) {
#pragma unroll
      for (int m = 0; m < down; ++m) {
        const float* sums = fragments_[m][n / 2].at[n % 2];
        visit(16 * m, 8 * n, float4{sums[0], sums[1], sums[2], sums[3]});
      }
    }
  }

  /// Where runs are float4s: calls `visit(col, sums)`, in one thread for each two columns, with their sums in
  /// `b` over all depths so far. A tile that is never asked does not add them up.
  template <class Visit>
  __device__ __forceinline__ void for_each_column_sum(Visit visit) const {
#pragma unroll
    for (int n = 0; n < across; ++n) {
      const float2 sums{sum_lanes(column_sums_[2 * n], 4), sum_lanes(column_sums_[2 * n + 1], 4)};
      if (member() == 0) visit(16 * n + 2 * quad(), sums);
    }
  }

 private:
  template <class Left, class Right>
  __device__ __forceinline__ void step(Fragment (&sums)[down][across], Fragment (&corrections)[down][across],
                                       Left& left, Right& right) {
    Strip strips[down];
#pragma unroll
    for (int m = 0; m < down; ++m) strips[m] = Strip(left.read(m));
#pragma unroll
    for (int n = 0; n < across; ++n) {
      const float4 values = right.read(n);
      column_sums_[2 * n] += values.x + values.z;
      column_sums_[2 * n + 1] += values.y + values.w;
#pragma unroll
      for (int m = 0; m < down; ++m) multiply_add(sums[m][n], corrections[m][n], strips[m], Strip(values));
    }
    left.advance();
    right.advance();
  }

  Fragment fragments_[down][across];
  float column_sums_[2 * across] = {};
};

}  // namespace indwell::gpu
