#pragma once

#include "learn/network/cuda/on_chip_block.cuh"

namespace indwell::network::resident {

/// The warps that get the next chunk ready while the workers train on this one.
struct Loader {
  using Loaders = gpu::Team<2, OnChipPlan::loaders>;

  const Run& run;
  const OnChipPlan& plan;
  gpu::Shared memory;
  int team;
  Permutation order;

  /// Works out the chunk after `previous`, describes it in `posted`, and copies its rows into a stage. A
  /// stage's rows beyond the chunk's keep what they had, and weigh nothing.
  __device__ __forceinline__ void load(const Chunk& previous, Chunk& posted, gpu::Shared stage) {
    const Data& data = run.data;
    const Chunk chunk = previous.next(run.course, plan.rows * plan.replicas);
    if (previous.marks.ends_epoch) order = run.course.order(chunk.epoch);
    if (thread() == 0) posted = chunk;
    if (team >= plan.replicas) return;

    const int rows = min(chunk.rows - team * plan.rows, plan.rows);
#pragma unroll 1
    for (int row = thread(); row < plan.rows; row += Loaders::threads) {
      const gpu::Shared weight = stage + plan.row_weights + row;
      if (row >= rows || data.weights == nullptr) weight.store(row < rows ? 1.0F : 0.0F);
      if (row >= rows) continue;
      const int source = data.row(chunk, order, team * plan.rows + row);
      (memory + plan.sources + row).store(__int_as_float(source));
      if (data.weights != nullptr) weight.copy_async(data.weights + source);
      if (data.target_cols == 1) (stage + plan.targets + row).copy_async(data.targets + source);
    }
    Loaders::sync();
    if (plan.vector_copies) {
      gather<4>(data.features, data.inputs, rows, stage + plan.features, plan.feature_pitch);
    } else {
      gather<1>(data.features, data.inputs, rows, stage + plan.features, plan.feature_pitch);
    }
    if (data.target_cols > 1)
      gather<1>(data.targets, data.target_cols, rows, stage + plan.targets, data.target_cols);
    gpu::commit_copies();
    gpu::await_copies();
  }

 private:
  /// Read afresh each time, or what follows from it would be kept in registers that the workers need.
  __device__ static int thread() { return gpu::fresh_thread_index() - OnChipPlan::workers; }

  /// A thread keeps to its columns, and goes down the rows.
  template <int Floats>
  __device__ __forceinline__ void gather(const float* matrix, int cols, int rows, gpu::Shared to,
                                         int pitch) const {
    const auto row_bytes = static_cast<unsigned>(4 * cols);
    const int lane_bits = min(32 - __clz(cols / Floats - 1), 7);
    const int first_row = thread() >> lane_bits, row_step = Loaders::threads >> lane_bits;
#pragma unroll 1
    for (int col = (thread() - (first_row << lane_bits)) * Floats; col < cols; col += Floats << lane_bits) {
      const auto* column = reinterpret_cast<const char*>(matrix + col);
      gpu::Shared source = memory + plan.sources + first_row;
      gpu::Shared place = to + first_row * pitch + col;
      constexpr int in_flight = 4;
#pragma unroll 1
      for (int left = rows - first_row; left > 0; left -= in_flight * row_step) {
        unsigned sources[in_flight];
#pragma unroll
        for (unsigned& row : sources) {
          row = __float_as_uint(source.load());
          source += row_step;
        }
#pragma unroll
        for (int i = 0; i < in_flight; ++i, place += row_step * pitch) {
          const auto* from = reinterpret_cast<const float*>(column + std::uint64_t{sources[i]} * row_bytes);
          if (i * row_step < left) Floats == 4 ? place.copy4_async(from) : place.copy_async(from);
        }
      }
    }
  }
};

}  // namespace indwell::network::resident
