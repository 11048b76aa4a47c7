// Multiplies packed operands with the `mma` instructions of sm_75 and later.
//
// A block owns a tile, and each of its warps 16 rows. The block copies a run into shared memory between two
// barriers; where there is room, another block multiplies meanwhile.
#include "matmul/cuda/direct_tile.cuh"
#include "matmul/cuda/kernels.hpp"
#include "matmul/cuda/warp_sums.cuh"

namespace indwell::product {
namespace {

using gpu::Shared;
constexpr int threads = 256, cols = 64;

template <int Floats>
__device__ __forceinline__ void copy(Shared to, const void* from) {
#pragma unroll
  for (int first = 0; first < Floats; first += 4 * threads) {
    const int index = first + 4 * static_cast<int>(threadIdx.x);
    if (Floats % (4 * threads) == 0 || index < Floats)
      (to + index).copy4_async(static_cast<const float*>(from) + index);
  }
}

/// The eight pieces of eight lines, each piece spread over a quad as `mma` wants it.
struct EightLines {
  __device__ explicit EightLines(Shared first) {
    const int line = gpu::lane() % 8;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float4 four =
          (first + line * Packed::run_bytes / 4 + 4 * ((4 * half + gpu::lane() / 8) ^ line)).load_blocks();
      memcpy(pieces + 4 * half, &four, sizeof(four));
    }
  }

  unsigned pieces[8];
};

template <Precision Kind>
__global__ void __launch_bounds__(threads, 2)
    multiply_portably(const __grid_constant__ PackedWork job, const __grid_constant__ Tiling tiling) {
  using Slot = Stage<cols, Kind>;
  using Sums = WarpSums<cols, Kind>;
  const Slot stage{Shared(gpu::dynamic_shared())};
  const Task task = tiling.task(job.work, blockIdx.x);
  const int warp = static_cast<int>(threadIdx.x / 32), row = warp * Sums::rows;
  gpu::await_predecessor();

  Sums sums;
#pragma unroll 1
  for (int depth = task.first_depth; depth < task.first_depth + task.depth; depth += Packed::run) {
    const int a = job.a.index(task.input, depth, task.row), b = job.b.index(task.input, depth, task.col);
#pragma unroll
    for (int plane = 0; plane < Slot::planes; ++plane) {
      copy<Slot::rows * Slot::line>(stage.a(plane), job.a.part(plane, a));
      copy<cols * Slot::line>(stage.b(plane), job.b.part(plane, b));
    }
    copy<2 * Slot::rows>(stage.a_scales(), job.a.scales + 2 * a);
    copy<2 * cols>(stage.b_scales(), job.b.scales + 2 * b);
    gpu::commit_copies();
    gpu::await_copies();
    __syncthreads();

    // With one plane, the low parts are not used.
    constexpr int low = Slot::planes - 1;
    const EightLines a_high[] = {EightLines(stage.a(0, row)), EightLines(stage.a(0, row + 8))};
    const EightLines a_low[] = {EightLines(stage.a(low, row)), EightLines(stage.a(low, row + 8))};
    sums.expect(stage, row);
    sums.add(stage, [&](int n, float (&four)[4]) {
      const EightLines b_high(stage.b(0, 8 * n)), b_low(stage.b(low, 8 * n));
      const auto multiply = [](float (&to)[4], const EightLines(&left)[2], const EightLines& right,
                               int piece) {
        gpu::multiply_add_float16(to, left[0].pieces + piece, left[1].pieces + piece, right.pieces + piece);
      };
      // Each step's sums are kept apart, which all but ends their truncation.
      float highs[4][4] = {}, lows[4] = {};
#pragma unroll
      for (int step = 0; step < 4; ++step) {
        multiply(highs[step], a_high, b_high, 2 * step);
        if (low == 0) continue;
        multiply(lows, a_high, b_low, 2 * step);
        multiply(lows, a_low, b_high, 2 * step);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i)
        four[i] =
            (fmaf(lows[i], 1 / Packed::low_scale, highs[0][i]) + highs[1][i]) + (highs[2][i] + highs[3][i]);
    });
    __syncthreads();
  }
  static_assert(threads / 32 * Sums::scratch_floats <= Slot::floats);
  const bool doubts = sums.finish(job, task, task.row + row, stage.start + warp * Sums::scratch_floats);
  if (TileThreads::sync_or(doubts)) settle_doubts<Worker::thread>(job.work, job.doubts, tiling, blockIdx.x);
}

template <Precision Kind>
void launch(const gpu::Scope& scope, const PackedWork& job) {
  const Tiling tiling(job.work, PackedWork::tile_rows, cols);
  scope.launch(
      multiply_portably<Kind>,
      {.blocks = static_cast<int>(tiling.count),
       .threads = threads,
       .shared_bytes = std::max(4 * Stage<cols, Kind>::floats, CellTile<Worker::thread>::shared_bytes()),
       .early = true},
      job, tiling);
}

}  // namespace

void launch_portably(const gpu::Scope& scope, const PackedWork& job, Precision precision) {
  precision == Precision::float32 ? launch<Precision::float32>(scope, job)
                                  : launch<Precision::tf32>(scope, job);
}

}  // namespace indwell::product
