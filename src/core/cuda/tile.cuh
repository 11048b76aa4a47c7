// A warp's float32 matrix product, from shared memory to registers.
#pragma once

#include <type_traits>

#include "core/cuda/fragment.cuh"
#include "core/cuda/memory.cuh"

namespace indwell::gpu {

/// Which index of an operand is contiguous: the one that is summed over, or the one that the result keeps.
enum class Along : bool { depth, edge };

/// A matrix in shared memory. To avoid bank conflicts, pitches are 4 modulo 8; but if only one operand of a
/// product lies along its edge, that one's is 8 modulo 16.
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

/// Walks down an operand that lies along its depth, a strip at a time. A member gets depths four apart.
template <bool Left>
class DepthReader {
 public:
  __device__ explicit DepthReader(Operand<Along::depth> operand)
      : place_(operand.data), pitch_(operand.pitch) {
    // The blocks come in the order in which tensor cores want that side's registers.
    const int line = Left ? interleaved(lane() % 8) + (lane() & 8) : lane() % 8 + lane() / 16 * 8;
    const int half = (Left ? lane() / 16 : lane() / 8 % 2) * 4;
    place_ += line * pitch_ + half;
  }

  /// The `index`th sixteen lines.
  [[nodiscard]] __device__ __forceinline__ float4 read(int index) const {
    const float4 blocks = (place_ + 16 * index * pitch_).load_blocks();
    return Left ? blocks : float4{blocks.x, blocks.z, blocks.y, blocks.w};
  }

  __device__ void advance() { place_ += 8; }

 private:
  Shared place_;
  int pitch_;
};

/// The same for an operand that lies along its edge. A member's depths are `DepthsApart`, 1 or 4, and a
/// quad's lines `LinesApart`, 8 or, in one load, 1.
template <int DepthsApart, int LinesApart>
class EdgeReader {
 public:
  __device__ explicit EdgeReader(Operand<Along::edge> operand) : place_(operand.data), pitch_(operand.pitch) {
    place_ += (DepthsApart == 1 ? 2 : 1) * member() * pitch_ + (LinesApart == 1 ? 2 : 1) * quad();
  }

  [[nodiscard]] __device__ __forceinline__ float4 read(int index) const {
    const auto pair = [](Shared at) {
      return LinesApart == 1 ? at.load2() : float2{at.load(), (at + 8).load()};
    };
    const float2 near = pair(place_ + 16 * index), far = pair(place_ + 16 * index + DepthsApart * pitch_);
    return {near.x, near.y, far.x, far.y};
  }

  __device__ void advance() { place_ += 8 * pitch_; }

 private:
  Shared place_;
  int pitch_;
};

/// `Rows` x `Cols` sums, spread over a warp's registers. The whole warp calls each method.
template <int Rows, int Cols, Along OrderA, Along OrderB, Split Parts = Split::truncated>
class Tile {
  static_assert(Rows % 16 == 0 && Cols % 16 == 0, "a tile is made of 16 x 16 fragments");
  static constexpr int down = Rows / 16, across = Cols / 16;
  static constexpr bool adjacent = OrderA == Along::edge && OrderB == Along::edge;
  template <Along Order, bool Left>
  using Reader = std::conditional_t<Order == Along::depth, DepthReader<Left>,
                                    EdgeReader<adjacent ? 1 : 4, adjacent ? 1 : 8>>;
  /// A small tile has registers to spare, and too few products to hide their latency. Sums that are kept
  /// apart are also truncated less often.
  static constexpr bool separate_corrections = down * across <= 2 || Parts == Split::rounded;
  /// Tensor cores truncate as they add, so their sums move to ordinary floats after this depth at most.
  static constexpr int longest_run = 128;

 public:
  static constexpr int rows = Rows, cols = Cols;

  /// Adds the product of `a`, whose edge gives the rows, and `b`. `depth` is a positive multiple of 8.
  template <int Unroll>
  __device__ __forceinline__ void add_product(Operand<OrderA> a, Operand<OrderB> b, int depth) {
    Reader<OrderA, true> left(a);
    Reader<OrderB, false> right(b);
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
  __device__ __forceinline__ void step(Fragment (&sums)[down][across], Fragment (&corrections)[down][across],
                                       Reader<OrderA, true>& left, Reader<OrderB, false>& right) {
    Strip strips[down];
#pragma unroll
    for (int m = 0; m < down; ++m) strips[m] = Strip(left.read(m), Parts);
#pragma unroll
    for (int n = 0; n < across; ++n) {
      const float4 values = right.read(n);
      column_sums_[2 * n] += values.x + values.z;
      column_sums_[2 * n + 1] += values.y + values.w;
#pragma unroll
      for (int m = 0; m < down; ++m)
        multiply_add(sums[m][n], corrections[m][n], strips[m], Strip(values, Parts));
    }
    left.advance();
    right.advance();
  }

  Fragment fragments_[down][across];
  float column_sums_[2 * across] = {};
};

}  // namespace indwell::gpu
