// A warp's product of two 16 x 8 strips, at float32 accuracy.
//
// From sm_80 on it runs on tensor cores: each value is split into two TF32 parts, and three of the four
// products of parts are added. Older cards do the same sums with shuffles and plain multiply-adds.
#pragma once

#include "core/cuda/reduce.cuh"
#include "core/cuda/target.cuh"

namespace indwell::gpu {

/// A warp is eight quads of four members.
__device__ __forceinline__ int quad() { return lane() / 4; }
__device__ __forceinline__ int member() { return lane() % 4; }

/// Truncating, as the tensor cores do, makes a product too small by about three parts in ten million.
/// Rounding leaves about one, and takes a tenth longer. Only training on chip truncates.
enum class Split : bool { truncated, rounded };

/// Sixteen lines of depth 8. A thread holds lines `quad` and `quad + 8` at one depth (x, y), and at another
/// (z, w). Which two depths a member has does not matter, so long as both strips of a product agree.
struct Strip {
  Strip() = default;
  __device__ explicit Strip(float4 values, [[maybe_unused]] Split split = Split::truncated) {
    const float each[] = {values.x, values.y, values.z, values.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#if __CUDA_ARCH__ >= 800
      high[i] =
          __uint_as_float((__float_as_uint(each[i]) + (split == Split::rounded ? 0x1000 : 0)) & 0xffffe000);
#else
      high[i] = each[i];
#endif
      low[i] = each[i] - high[i];
    }
  }

  float high[4], low[4];
};

/// 16 x 16 sums. `at[n][2 * i + j]` is the thread's row `quad + 8 * i`, column `8 * n + 2 * member + j`.
struct Fragment {
  float at[2][4] = {};
};

#if __CUDA_ARCH__ >= 800
__device__ __forceinline__ void multiply_add_tf32(float (&sum)[4], const float (&a)[4], float b0, float b1) {
  const auto bits = [](float value) { return __float_as_uint(value); };
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(bits(a[0])), "r"(bits(a[1])), "r"(bits(a[2])), "r"(bits(a[3])), "r"(bits(b0)), "r"(bits(b1)));
}
#endif

/// Adds a product of float16 values to `sum`, which is half a `Fragment`. Each operand is eight lines of
/// depth 16, in two registers; `upper` and `lower` give the rows.
__device__ __forceinline__ void multiply_add_float16(float (&sum)[4], const unsigned* upper,
                                                     const unsigned* lower, const unsigned* cols) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(cols[0]), "r"(cols[1]));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(upper[half]), "r"(lower[half]), "r"(cols[half]));
  }
#endif
}

inline constexpr bool has_float64_cores = is_sm_90a;

/// Adds a product of 16 lines and 8, of depth 4, in IEEE arithmetic. A member has one depth of lines `quad`
/// and `quad + 8` of the first, and of line `quad` of the second.
__device__ __forceinline__ void multiply_add_float64(double (&sum)[4], double upper, double lower,
                                                     double col) {
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
      : "d"(upper), "d"(lower), "d"(col));
}

/// Adds the product, whose rows are `a`'s lines and whose columns are `b`'s, to `sums` and `corrections`
/// between them. They may be one fragment; two make the chain of dependent instructions shorter.
__device__ __forceinline__ void multiply_add(Fragment& sums, [[maybe_unused]] Fragment& corrections,
                                             const Strip& a, const Strip& b) {
#pragma unroll
  for (int n = 0; n < 2; ++n) {
#if __CUDA_ARCH__ >= 800
    multiply_add_tf32(corrections.at[n], a.low, b.high[n], b.high[n + 2]);
    multiply_add_tf32(sums.at[n], a.high, b.high[n], b.high[n + 2]);
    multiply_add_tf32(corrections.at[n], a.high, b.low[n], b.low[n + 2]);
#else
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      const int holder = k / 2, half = k % 2 * 2;
      const float rows[] = {__shfl_sync(whole_warp, a.high[half], holder, 4),
                            __shfl_sync(whole_warp, a.high[half + 1], holder, 4)};
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const float col = __shfl_sync(whole_warp, b.high[half + n], 4 * (2 * member() + j) + holder);
        sums.at[n][j] += rows[0] * col;
        sums.at[n][2 + j] += rows[1] * col;
      }
    }
#endif
  }
}

}  // namespace indwell::gpu
