// Hopper's `wgmma`: four warps multiply 64 lines by some more, both in shared memory, in the background.
#pragma once

#include <cstdint>

#include "core/cuda/memory.cuh"
#include "core/cuda/target.cuh"

namespace indwell::gpu {

/// Only sm_90a code has these instructions, so a kernel uses this file under `if constexpr`.
inline constexpr bool has_warpgroups = is_sm_90a;
inline constexpr int warpgroup_threads = 128, warpgroup_depth = 16;

/// Lines of 64 16-bit values, one after another from a multiple of 1,024 bytes. The eight 16-byte pieces of
/// each are permuted by an exclusive or with its number.
struct SwizzledLines {
  __device__ explicit SwizzledLines(Shared first) : start(first.address() >> 4 & 0x3fff) {}

  /// The same lines, from `step` times `warpgroup_depth` on.
  [[nodiscard]] __device__ SwizzledLines from(int step) const {
    SwizzledLines moved = *this;
    moved.start += 2 * step;
    return moved;
  }

  [[nodiscard]] __device__ std::uint64_t descriptor() const {
    constexpr std::uint64_t swizzle = 1ULL << 62, eight_lines = (1024ULL >> 4) << 32;
    return swizzle | eight_lines | start;
  }

  unsigned start;
};

/// Keeps the compiler from moving its own use of `sums` across this point.
__device__ __forceinline__ void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
template <class T, int Count>
__device__ __forceinline__ void pin(T (&sums)[Count]) {
#pragma unroll
  for (T& sum : sums) pin(sum);
}

/// Comes before products, and names any sums that they add to.
template <class... Sums>
__device__ __forceinline__ void begin_products(Sums&... sums) {
  (pin(sums), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

template <class Sums>
__device__ __forceinline__ void await_products(Sums& sums) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

// The instruction names each of its registers.
#define INDWELL_4(as, i) as(sums[i]), as(sums[(i) + 1]), as(sums[(i) + 2]), as(sums[(i) + 3])
#define INDWELL_16(as, i) \
  INDWELL_4(as, i), INDWELL_4(as, (i) + 4), INDWELL_4(as, (i) + 8), INDWELL_4(as, (i) + 12)
#define INDWELL_32(as, i) INDWELL_16(as, i), INDWELL_16(as, (i) + 16)
#define INDWELL_64(as, i) INDWELL_32(as, i), INDWELL_32(as, (i) + 32)
#define INDWELL_LINES "l"(a.descriptor()), "l"(b.descriptor())
#define INDWELL_FROM_0                                                     \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define INDWELL_FROM_32                                                              \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define INDWELL_WGMMA "wgmma.mma_async.sync.aligned."
#define INDWELL_N64 INDWELL_WGMMA "m64n64k16.f32.f16.f16 {" INDWELL_FROM_0 "}, %32, %33, "
#define INDWELL_N128 INDWELL_WGMMA "m64n128k16.f32.f16.f16 {" INDWELL_FROM_0 "," INDWELL_FROM_32 "},%64,%65,"

/// Starts a product of 64 lines of `a` and `2 * Count` of `b`, which is added to `sums` or replaces them.
/// The compiler must know `add`.
/// `sums[4 * n + 2 * i + j]` is row `quad + 8 * i` of the warp's 16, and column `8 * n + 2 * member + j`.
template <int Count>
__device__ __forceinline__ void multiply_float16(float (&sums)[Count], SwizzledLines a, SwizzledLines b,
                                                 bool add) {
  static_assert(Count == 32 || Count == 64, "a product is 64 or 128 columns wide");
  // NOLINTBEGIN(bugprone-branch-clone): it does not look inside the instructions
  if constexpr (Count == 32) {
    if (add) asm volatile(INDWELL_N64 "1, 1, 1, 0, 0;" : INDWELL_32("+f", 0) : INDWELL_LINES);
    if (!add) asm volatile(INDWELL_N64 "0, 1, 1, 0, 0;" : INDWELL_32("=f", 0) : INDWELL_LINES);
  } else {
    if (add) asm volatile(INDWELL_N128 "1, 1, 1, 0, 0;" : INDWELL_64("+f", 0) : INDWELL_LINES);
    if (!add) asm volatile(INDWELL_N128 "0, 1, 1, 0, 0;" : INDWELL_64("=f", 0) : INDWELL_LINES);
  }
  // NOLINTEND(bugprone-branch-clone)
}

/// The same for bfloat16 and 256 columns, always adding.
__device__ __forceinline__ void multiply_bfloat16(float (&sums)[128], SwizzledLines a, SwizzledLines b) {
  asm volatile(
      INDWELL_WGMMA
      "m64n256k16.f32.bf16.bf16 {" INDWELL_FROM_0 ", " INDWELL_FROM_32
      ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, "
      "%84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, "
      "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, "
      "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, 1, 1, 1, 0, 0;"
      : INDWELL_64("+f", 0), INDWELL_64("+f", 64)
      : INDWELL_LINES);
}

#undef INDWELL_4
#undef INDWELL_16
#undef INDWELL_32
#undef INDWELL_64
#undef INDWELL_LINES
#undef INDWELL_FROM_0
#undef INDWELL_FROM_32
#undef INDWELL_WGMMA
#undef INDWELL_N64
#undef INDWELL_N128

/// A warpgroup goes on with only `Count` registers a thread, so that others can take more.
template <int Count>
__device__ __forceinline__ void give_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ __forceinline__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace indwell::gpu
