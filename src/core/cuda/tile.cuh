// A warp's float32 matrix product, from shared memory to registers.
//
// From sm_80 on it runs on tensor cores: each value is split into two TF32 parts, and three products of parts
// give float32 accuracy. Tensor cores truncate as they accumulate, so each step's sum is added outside them.
#pragma once

#include "core/cuda/reduce.cuh"

namespace indwell::gpu {

/// Which index of an operand is contiguous: the one that is summed over, or the one that the result keeps.
enum class Along : bool { depth, edge };

/// A matrix in shared memory. Reads are free of bank conflicts if the pitch is 4 modulo 8; but if only one
/// operand of a product lies along its edge, that one wants 8 modulo 16.
template <Along Order>
struct Operand {
  const float* data;
  int pitch;

  __device__ float operator()(int edge, int depth) const {
    return Order == Along::depth ? data[edge * pitch + depth] : data[depth * pitch + edge];
  }

  [[nodiscard]] __device__ Operand from(int edge, int depth) const {
    return {data + (Order == Along::depth ? edge * pitch + depth : depth * pitch + edge), pitch};
  }
};

/// `Count` values, each the exact sum of a high part that fits TF32 and a small remainder.
template <int Count>
struct Parts {
  unsigned high[Count], low[Count];

  // Veltkamp's splitting, which rounds to nearest.
  __device__ void set(int index, float value) {
    const float rounded = __fmaf_rn(value, -8192.0F, __fmul_rn(value, 8193.0F));
    high[index] = __float_as_uint(rounded);
    low[index] = __float_as_uint(value - rounded);
  }
};

#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ void multiply_add_tf32(float (&sum)[4], const unsigned (&a)[4],
                                                  const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif

/// `Rows` x `Cols` sums, spread over a warp's registers. The whole warp calls each method.
template <int Rows, int Cols>
class Tile {
  static_assert(Rows % 16 == 0 && Cols % 8 == 0, "a tile is made of 16 x 8 fragments");
  static constexpr int down = Rows / 16, across = Cols / 8;

 public:
  /// Adds the product of `a` (its edge gives the rows) and `b` (the columns). `depth` is a multiple of 8.
  template <int Unroll, Along OrderA, Along OrderB>
  __device__ __forceinline__ void add_product(Operand<OrderA> a, Operand<OrderB> b, int depth) {
#pragma unroll Unroll
    for (int k = 0; k < depth; k += 8) step(a.from(0, k), b.from(0, k));
  }

  /// Calls `visit(row, col, values)` for each two neighbours in a row that this thread holds. It may change
  /// them. To keep shared memory's latency out of a chain, read in one visit and write in the next.
  template <class Visit>
  __device__ __forceinline__ void for_each_pair(Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * down; ++i) {
#pragma unroll
      for (int n = 0; n < across; ++n) {
        float* sums = &sums_[i / 2][n][i % 2 * 2];
        float2 pair{sums[0], sums[1]};
        visit(8 * i + quad(), 8 * n + 2 * member(), pair);
        sums[0] = pair.x;
        sums[1] = pair.y;
      }
    }
  }

  /// Calls `visit(col, sum)`, in one thread for each column, with the sum of `b` over all depths so far. A
  /// tile that is never asked does not add them up.
  template <class Visit>
  __device__ __forceinline__ void for_each_column_sum(Visit visit) const {
#pragma unroll
    for (int n = 0; n < across; ++n) {
      const float sum = sum_lanes(column_sums_[n], 4);
      if (member() == 0) visit(8 * n + quad(), sum);
    }
  }

 private:
  __device__ static int quad() { return static_cast<int>(threadIdx.x % 32 / 4); }
  __device__ static int member() { return static_cast<int>(threadIdx.x % 4); }

  template <Along OrderA, Along OrderB>
  __device__ __forceinline__ void step(Operand<OrderA> a, Operand<OrderB> b) {
    // A thread reads two of the eight depths. Any two will do, so take those that avoid bank conflicts.
    constexpr bool adjacent = OrderA == Along::edge && OrderB == Along::edge;
    const int first = adjacent ? 2 * member() : member();
    constexpr int apart = adjacent ? 1 : 4;

    [[maybe_unused]] Parts<2> right[across];
#pragma unroll
    for (int n = 0; n < across; ++n) {
      const Operand<OrderB> mine = b.from(quad(), first);
      right[n].set(0, mine(8 * n, 0));
      right[n].set(1, mine(8 * n, apart));
      column_sums_[n] += mine(8 * n, 0) + mine(8 * n, apart);
    }
#pragma unroll
    for (int m = 0; m < down; ++m) {
#if __CUDA_ARCH__ >= 800
      Parts<4> left;
#pragma unroll
      for (int i = 0; i < 4; ++i) left.set(i, a.from(quad(), first)(16 * m + i % 2 * 8, i / 2 * apart));
#pragma unroll
      for (int n = 0; n < across; ++n) {
        float sum[4] = {};
        multiply_add_tf32(sum, left.low, right[n].high);
        multiply_add_tf32(sum, left.high, right[n].low);
        multiply_add_tf32(sum, left.high, right[n].high);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums_[m][n][i] += sum[i];
      }
#else
#pragma unroll
      for (int k = 0; k < 8; ++k) {
#pragma unroll
        for (int i = 0; i < 4 * across; ++i) {
          sums_[m][i / 4][i % 4] +=
              a(16 * m + i % 4 / 2 * 8 + quad(), k) * b(i / 4 * 8 + 2 * member() + i % 2, k);
        }
      }
#endif
    }
  }

  float sums_[down][across][4] = {};
  float column_sums_[across] = {};
};

}  // namespace indwell::gpu
