#pragma once

#include "core/cuda/memory.cuh"
#include "core/cuda/sync.cuh"
#include "learn/network/cuda/on_chip_plan.hpp"

namespace indwell::network::resident {

/// A replica's part of a chunk.
__device__ __forceinline__ int replica_rows(const OnChipPlan& plan, const Chunk& chunk, int replica) {
  return max(min(chunk.rows - replica * plan.rows, plan.rows), 0);
}

/// The warps that get the next chunk ready while the workers train on this one.
struct Loader {
  using Loaders = gpu::Team<2, OnChipPlan::loaders>;

  const Run& run;
  const OnChipPlan& plan;
  int replica;
  int* sources;  ///< in shared memory: the data's row for each of the chunk's

  /// Works out the chunk after `previous`, and copies its rows into the stage that starts at `stage`.
  __device__ __forceinline__ void load(const Chunk& previous, Chunk& next, float* stage) const {
    const int thread = static_cast<int>(threadIdx.x) - OnChipPlan::workers;
    const Data& data = run.data;
    const Chunk chunk = previous.next(run.course, plan.rows * plan.replicas);
    if (thread == 0) next = chunk;
    const int rows = replica_rows(plan, chunk, replica);

    const Permutation order = run.course.order(chunk.epoch);
    for (int row = thread; row < rows; row += Loaders::threads) {
      const int source = sources[row] = data.row(chunk, order, replica * plan.rows + row);
      if (data.weights != nullptr) gpu::copy_async(stage + plan.row_weights + row, data.weights + source);
    }
    Loaders::sync();

    const int pitch = OnChipPlan::row_pitch(plan.layers[0].inputs);
    if (plan.vector_copies) {
      gather<4>(data.features, plan.copies_per_row, rows, stage + plan.features, pitch);
    } else {
      gather<1>(data.features, plan.copies_per_row, rows, stage + plan.features, pitch);
    }
    gather<1>(data.targets, plan.target_cols, rows, stage + plan.targets, data.target_cols);
    gpu::commit_copies();
    gpu::await_copies();
  }

 private:
  template <int Floats>
  __device__ __forceinline__ void gather(const float* matrix, gpu::Divisor copies, int rows, float* shared,
                                         int pitch) const {
    const int thread = static_cast<int>(threadIdx.x) - OnChipPlan::workers;
#pragma unroll 4
    for (int i = thread; i < rows * copies.value; i += Loaders::threads) {
      const auto [row, copy] = copies.divide(i);
      const float* from = matrix + (std::int64_t{sources[row]} * copies.value + copy) * Floats;
      float* to = shared + row * pitch + copy * Floats;
      Floats == 4 ? gpu::copy4_async(to, from) : gpu::copy_async(to, from);
    }
  }
};

}  // namespace indwell::network::resident
