// The parts of a training step that both kernels share: the loss, the update, and the end of an epoch.
#pragma once

#include "core/cuda/memory.cuh"
#include "core/cuda/reduce.cuh"
#include "core/cuda/sync.cuh"
#include "learn/network/cuda/run.hpp"
#include "learn/network/loss.hpp"

namespace indwell::network::resident {

/// One row of the last layer's values, shared by `lanes` neighbouring lanes, each of which owns every
/// `lanes`th column. The whole warp calls each function; lanes without a row have a width of 0.
struct OutputRow {
  float* z;
  int width, lanes;

  [[nodiscard]] __device__ int lane() const { return static_cast<int>(threadIdx.x) & (lanes - 1); }

  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) const {
#pragma unroll 1
    for (int col = lane(); col < width; col += lanes) visit(col, z[col]);
  }

  [[nodiscard]] __device__ __forceinline__ RowSummary<float> summary(Loss loss) const {
    if (loss != Loss::softmax_cross_entropy) return {};
    float largest = -INFINITY;
    for_each([&](int, float value) { largest = fmaxf(largest, value); });
    largest = gpu::reduce_lanes(largest, lanes, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
    for_each([&](int, float value) { sum += exp(value - largest); });
    return {largest, log(gpu::sum_lanes(sum, lanes))};
  }

  /// Adds a training row's loss to `sums` and turns its values into their deltas; or adds a validation row's
  /// error.
  __device__ __forceinline__ void score(const Run& run, bool training, const float* targets, float weight,
                                        EpochSums& sums) const {
    const Loss loss = run.loss;
    const RowSummary<float> row = summary(loss);
    const auto target = [&](int col) {
      return loss == Loss::softmax_cross_entropy ? select(*targets == static_cast<float>(col), 1, 0)
                                                 : targets[col];
    };
    float sum = 0;
    if (training) {
      for_each([&](int col, float& value) {
        const float y = target(col);
        sum += output_loss(loss, value, y, row);
        value = weight * (output_mean(loss, value, row) - y);
      });
      if (width > 0) sums.loss += weight * sum;
    } else {
      const float* scales = run.data.error_scales;
      for_each([&](int col, float value) {
        sum += output_error(loss, value, target(col), row, scales != nullptr ? scales[col] : 1);
      });
      sum = gpu::sum_lanes(sum, lanes);
      if (width > 0 && lane() == 0) sums.error += weight * row_error(loss, sum);
    }
  }
};

/// Updates the four parameters at `index` in the image. Returns their penalty before the step.
__device__ __forceinline__ float update4(const Run& run, const StepFactors& factors, float rate, int index,
                                         float4 sums, float4& parameters, float* first_moments,
                                         float* second_moments) {
  const Penalty penalty = index < run.weight_count ? run.course.stepper.penalty() : Penalty{};
  float4& p = parameters;
  const float squares = p.x * p.x + p.y * p.y + p.z * p.z + p.w * p.w;
  with_rule(run.course.stepper.rule(), [&](auto rule) {
    constexpr Rule kind = decltype(rule)::value;
    float4 first = moment_count(kind) > 0 ? gpu::load4(first_moments) : float4{};
    float4 second = moment_count(kind) > 1 ? gpu::load4(second_moments) : float4{};
    update<kind>(p.x, first.x, second.x, sums.x, factors, rate, penalty);
    update<kind>(p.y, first.y, second.y, sums.y, factors, rate, penalty);
    update<kind>(p.z, first.z, second.z, sums.z, factors, rate, penalty);
    update<kind>(p.w, first.w, second.w, sums.w, factors, rate, penalty);
    if (moment_count(kind) > 0) gpu::as_float4(first_moments) = first;
    if (moment_count(kind) > 1) gpu::as_float4(second_moments) = second;
  });
  return 0.5F * penalty.l2 * squares;
}

/// A hidden unit's value and slope. Padding gives zero, whatever the activation makes of it.
template <class Kind>
__device__ __forceinline__ Activated<float> activate_unit(Kind /*kind*/, float z, bool real) {
  Activated<float> result = activate<Kind::value>(z);
  if (Kind::value == Activation::sigmoid && !real) result.value = 0;
  return result;
}

/// Each block's own record of the run, in shared memory. Every block reaches the same decisions from the same
/// sums, so none has to be told. `Workers` is the team that holds thread 0, and all of it calls each method.
template <class Workers>
struct Ledger {
  Standing standing;
  EpochSums warp_sums[Workers::warps];

  /// The workers synchronise before they use the ledger.
  __device__ EpochSums resume(const Run& run) {
    if (threadIdx.x == 0) standing = run.start.standing;
    return run.thread_sums[blockIdx.x * Workers::threads + threadIdx.x];
  }

  __device__ void pause(const Run& run, EpochSums sums, const Chunk& last) const {
    run.thread_sums[blockIdx.x * Workers::threads + threadIdx.x] = sums;
    if (blockIdx.x == 0 && threadIdx.x == 0) *run.end = {standing, last};
  }

  __device__ __forceinline__ void end_epoch(const Run& run, EpochSums& sums,
                                            gpu::GridBarrier<Workers>& grid) {
    const bool first_warp = threadIdx.x < 32;
    sums = warp_total(sums);
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sums;
    Workers::sync();
    if (first_warp) sums = total(warp_sums, Workers::warps);
    if (gridDim.x > 1) {
      if (threadIdx.x == 0) run.block_sums[blockIdx.x] = sums;
      grid.sync();
      if (first_warp) sums = total(run.block_sums, gridDim.x);
    }
    if (threadIdx.x == 0) {
      const int record = standing.epochs_done - run.start.standing.epochs_done;
      run.course.end_epoch(standing, sums);
      if (blockIdx.x == 0) run.records[record] = standing.last;
    }
    sums = {};
    Workers::sync();
  }

 private:
  __device__ static EpochSums warp_total(EpochSums sums) {
    return {gpu::sum_lanes(sums.loss), gpu::sum_lanes(sums.error)};
  }

  __device__ static EpochSums total(const EpochSums* parts, unsigned count) {
    EpochSums sums;
    for (unsigned i = threadIdx.x; i < count; i += 32) {
      sums.loss += parts[i].loss;
      sums.error += parts[i].error;
    }
    return warp_total(sums);
  }
};

}  // namespace indwell::network::resident
