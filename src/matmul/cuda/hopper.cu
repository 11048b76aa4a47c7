// Multiplies packed operands with Hopper's `wgmma`.
//
// A block stays on its multiprocessor, and takes every so many tiles. One thread copies runs into a ring in
// shared memory, and two warpgroups multiply 64 rows each. Each stage has a barrier that says it is full, and
// one that says it is empty. The warpgroups take turns on the tensor cores, so that one adds up its sums
// while the other multiplies.
#include "core/cuda/cluster.cuh"
#include "core/cuda/warpgroup.cuh"
#include "matmul/cuda/direct_tile.cuh"
#include "matmul/cuda/kernels.hpp"
#include "matmul/cuda/warp_sums.cuh"

namespace indwell::product {
namespace {

using gpu::Mailbox;
using gpu::Shared;
constexpr int consumer_warps = 8, hopper_threads = 3 * gpu::warpgroup_threads;

/// A place in the ring of stages, which moves on by a run at a time.
template <int Cols, Precision Kind>
class Ring {
  using Slot = Stage<Cols, Kind>;
  static constexpr int scratch_floats = WarpSums<Cols, Kind>::scratch_floats;
  static constexpr int alignment = 256, most_floats = (227 << 10) / 4;
  static constexpr int other_floats = consumer_warps * scratch_floats + 2 * alignment;

 public:
  static constexpr int stages = (most_floats - other_floats) / Slot::floats;
  static constexpr int shared_bytes = 4 * (stages * Slot::floats + other_floats);

  [[nodiscard]] __device__ Slot stage() const { return {start_ + slot_ * Slot::floats}; }
  [[nodiscard]] __device__ Shared scratch(int warp) const {
    return start_ + stages * Slot::floats + warp * scratch_floats;
  }
  [[nodiscard]] __device__ Mailbox full() const {
    return {scratch(consumer_warps) + 2 * slot_ * Mailbox::floats};
  }
  [[nodiscard]] __device__ Mailbox empty() const { return {full().state + Mailbox::floats}; }
  [[nodiscard]] __device__ Mailbox turn(int warpgroup) const {
    return {scratch(consumer_warps) + (2 * stages + warpgroup) * Mailbox::floats};
  }
  [[nodiscard]] __device__ int round() const { return round_; }

  __device__ void advance() {
    if (++slot_ < stages) return;
    slot_ = 0;
    round_ ^= 1;
  }

 private:
  Shared start_ = Shared(gpu::dynamic_shared()).aligned(alignment);
  int slot_ = 0, round_ = 0;
};

template <int Cols, Precision Kind>
__device__ __forceinline__ void produce(const PackedWork& job, const Tiling& tiling) {
  using Slot = Stage<Cols, Kind>;
  Ring<Cols, Kind> ring;
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < tiling.count; index += gridDim.x) {
    const Task task = tiling.task(job.work, index);
    int a = job.a.index(task.input, task.first_depth, task.row);
    int b = job.b.index(task.input, task.first_depth, task.col);
    gpu::await_predecessor();
#pragma unroll 1
    for (int left = task.depth; left > 0; left -= Packed::run, a += job.a.lines, b += job.b.lines) {
      ring.empty().wait_in_block(ring.round() - 1);
      const Mailbox full = ring.full();
      const Slot stage = ring.stage();
      full.expect(Slot::loaded_floats);
#pragma unroll
      for (int plane = 0; plane < Slot::planes; ++plane) {
        full.fetch(stage.a(plane), job.a.part(plane, a), Slot::rows * Slot::line);
        full.fetch(stage.b(plane), job.b.part(plane, b), Cols * Slot::line);
      }
      if constexpr (Slot::scaled) {
        full.fetch(stage.a_scales(), job.a.scales + 2 * a, 2 * Slot::rows);
        full.fetch(stage.b_scales(), job.b.scales + 2 * b, 2 * Cols);
      }
      ring.advance();
    }
  }
}

/// Adds a stage's product to the sums of the warp that starts at `row`. Calls `pass` once it is under way.
template <int Cols, Precision Kind, class Pass>
__device__ __forceinline__ void multiply_run(const Stage<Cols, Kind>& stage, int row,
                                             WarpSums<Cols, Kind>& sums, Pass pass) {
  constexpr int steps = Packed::run / gpu::warpgroup_depth;
  const auto a = [&](int plane, int step) {
    return gpu::SwizzledLines(stage.a(plane, row / 64 * 64)).from(step);
  };
  const auto b = [&](int plane, int step) { return gpu::SwizzledLines(stage.b(plane)).from(step); };
  if constexpr (Kind == Precision::bfloat16) {
    gpu::begin_products(sums.at);
#pragma unroll
    for (int step = 0; step < steps; ++step) gpu::multiply_bfloat16(sums.at, a(0, step), b(0, step));
    pass();
    gpu::await_products(sums.at);
  } else {
    // A narrow tile has the registers to keep each step's sums apart, which all but ends their truncation.
    constexpr bool split = Kind == Precision::float32;
    constexpr int parts = Cols == 64 && split ? steps : 1;
    float parts_of[parts + split][Cols / 2];
    float (&low)[Cols / 2] = parts_of[parts - 1 + split];
    gpu::begin_products();
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      gpu::multiply_float16(parts_of[step % parts], a(0, step), b(0, step), step >= parts);
      if constexpr (split) {
        gpu::multiply_float16(low, a(0, step), b(1, step), step > 0);
        gpu::multiply_float16(low, a(1, step), b(0, step), true);
      }
    }
    pass();
    sums.expect(stage, row);
    gpu::await_products(parts_of);
    sums.add(stage, [&](int n, float (&four)[4]) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto part = [&](int index) { return parts_of[index][4 * n + i]; };
        four[i] = split ? fmaf(low[4 * n + i], 1 / Packed::low_scale, part(0)) : part(0);
        if constexpr (parts == 4) four[i] = (four[i] + part(1)) + (part(2) + part(3));
      }
    });
  }
}

template <int Cols, Precision Kind>
__device__ __forceinline__ void consume(const PackedWork& job, const Tiling& tiling, int warp,
                                        bool float64_cores) {
  Ring<Cols, Kind> ring;
  const int row = warp * WarpSums<Cols, Kind>::rows, warpgroup = warp / 4;
  int turn = warpgroup - 1;
  bool doubts = false;
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < tiling.count; index += gridDim.x) {
    const Task task = tiling.task(job.work, index);
    WarpSums<Cols, Kind> sums;
    gpu::await_predecessor();
    prefetch<PackedWork::tile_rows, Cols, 32 * consumer_warps>(job.work.c, task,
                                                               static_cast<int>(threadIdx.x));
#pragma unroll 1
    for (int left = task.depth; left > 0; left -= Packed::run) {
      ring.full().wait_in_block(ring.round());
      ring.turn(warpgroup).wait_in_block(turn++);
      multiply_run(ring.stage(), row, sums, [&] {
        if (gpu::lane() == 0) ring.turn(1 - warpgroup).signal();
      });
      ring.empty().signal();
      ring.advance();
    }
    doubts |= sums.finish(job, task, task.row + row, ring.scratch(warp));
  }
  if (!TileThreads::sync_or(doubts)) return;
#pragma unroll 1
  for (unsigned index = blockIdx.x; index < tiling.count; index += gridDim.x) {
    float64_cores ? settle_doubts<Worker::warp>(job.work, job.doubts, tiling, index)
                  : settle_doubts<Worker::thread>(job.work, job.doubts, tiling, index);
  }
}

template <int Cols, Precision Kind>
__global__ void __launch_bounds__(hopper_threads, 1)
    multiply_on_hopper(const __grid_constant__ PackedWork job, const __grid_constant__ Tiling tiling,
                       bool float64_cores) {
  if constexpr (gpu::has_warpgroups) {
    if (threadIdx.x == 0) {
      Ring<Cols, Kind> ring;
      for (int warpgroup = 0; warpgroup < 2; ++warpgroup) ring.turn(warpgroup).open(consumer_warps / 2);
      for (int slot = 0; slot < ring.stages; ++slot, ring.advance()) {
        ring.full().open();
        ring.empty().open(32 * consumer_warps);
      }
    }
    __syncthreads();
    // The shuffle tells the compiler that a warp's lanes agree.
    const int warp = __shfl_sync(gpu::whole_warp, static_cast<int>(threadIdx.x / 32), 0);
    if (warp >= consumer_warps) {
      gpu::give_registers<40>();
      if (threadIdx.x == 32 * consumer_warps) produce<Cols, Kind>(job, tiling);
    } else {
      gpu::take_registers<232>();
      consume<Cols, Kind>(job, tiling, warp, float64_cores);
    }
  }
}

template <int Cols, Precision Kind>
void launch_tiles(const gpu::Scope& scope, const PackedWork& job) {
  const Tiling tiling(job.work, PackedWork::tile_rows, Cols);
  scope.launch(multiply_on_hopper<Cols, Kind>,
               {.blocks = std::min(static_cast<int>(tiling.count), scope.limits().multiprocessors),
                .threads = hopper_threads,
                .shared_bytes = Ring<Cols, Kind>::shared_bytes,
                .early = true},
               job, tiling, scope.limits().float64_cores);
}

}  // namespace

void launch_on_hopper(const gpu::Scope& scope, const PackedWork& job, Precision precision, int cols) {
  if (precision == Precision::bfloat16) return launch_tiles<256, Precision::bfloat16>(scope, job);
  if (precision == Precision::tf32) return launch_tiles<128, Precision::tf32>(scope, job);
  if (cols == 128) return launch_tiles<128, Precision::float32>(scope, job);
  launch_tiles<64, Precision::float32>(scope, job);
}

}  // namespace indwell::product
