// The parts of a training step that both strategies share: the loss, the update, and the end of an epoch.
#pragma once

#include <algorithm>
#include <bit>

#include "core/cuda/memory.cuh"
#include "core/cuda/reduce.cuh"
#include "core/cuda/sync.cuh"
#include "learn/network/cuda/run.hpp"
#include "learn/network/loss.hpp"

namespace indwell::network::resident {

/// How many lanes share an `OutputRow`.
inline int lanes_for_row(int outputs) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(outputs, 32))));
}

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
  __device__ __forceinline__ void score(const Run& run, Loss loss, bool training, const float* targets,
                                        float weight, EpochSums& sums) const {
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

/// Four neighbouring parameters, and the moments that their rule keeps.
struct Quartet {
  float4 parameters{}, first{}, second{};

  /// `index` is their place in the image. Returns their penalty before the step.
  template <Rule Kind>
  __device__ __forceinline__ float update(const Run& run, int index, float4 sums, const StepFactors& factors,
                                          float rate) {
    const Penalty penalty = index < run.weight_count ? run.course.stepper.penalty() : Penalty{};
    float4& p = parameters;
    const float squares = p.x * p.x + p.y * p.y + p.z * p.z + p.w * p.w;
    network::update<Kind>(p.x, first.x, second.x, sums.x, factors, rate, penalty);
    network::update<Kind>(p.y, first.y, second.y, sums.y, factors, rate, penalty);
    network::update<Kind>(p.z, first.z, second.z, sums.z, factors, rate, penalty);
    network::update<Kind>(p.w, first.w, second.w, sums.w, factors, rate, penalty);
    return 0.5F * penalty.l2 * squares;
  }
};

template <Activation Kind>
__device__ __forceinline__ Activated<float4> activate_each(float4 z) {
  const Activated<float> each[] = {activate<Kind>(z.x), activate<Kind>(z.y), activate<Kind>(z.z),
                                   activate<Kind>(z.w)};
  return {{each[0].value, each[1].value, each[2].value, each[3].value},
          {each[0].slope, each[1].slope, each[2].slope, each[3].slope}};
}

/// Out of line: a copy of these for every value in a tile would crowd the instruction cache.
__device__ __noinline__ inline Activated<float4> activate_any(Activation kind, float4 z) {
  Activated<float4> result;
  with_activation(kind, [&](auto constant) { result = activate_each<decltype(constant)::value>(z); });
  return result;
}

/// Calls `body(activate)`, where `activate` turns four sums into values and slopes.
template <class Body>
__device__ __forceinline__ void with_activator(Activation kind, Body body) {
  if (kind == Activation::relu) [[likely]]
    return body([](float4 z) { return activate_each<Activation::relu>(z); });
  body([kind](float4 z) { return activate_any(kind, z); });
}

__device__ __forceinline__ EpochSums warp_total(EpochSums sums) {
  return {gpu::sum_lanes(sums.loss), gpu::sum_lanes(sums.error)};
}

/// Each block's own record of the run, in shared memory. Every block reaches the same decisions from the same
/// sums, so none has to be told. `Workers` is the team that holds thread 0, and all of it calls each method.
template <class Workers>
struct Ledger {
  Standing standing;
  EpochSums warp_sums[Workers::warps];

  /// The workers synchronise before they use the ledger.
  __device__ EpochSums resume(const Run& run) {
    if (threadIdx.x == 0) standing = run.first_standing();
    return run.thread_sums[blockIdx.x * Workers::threads + threadIdx.x];
  }

  __device__ void pause(const Run& run, EpochSums sums, const Chunk& last) const {
    run.thread_sums[blockIdx.x * Workers::threads + threadIdx.x] = sums;
    if (blockIdx.x == 0 && threadIdx.x == 0) *run.end = {standing, last};
  }

  /// At an epoch's end, hands in each thread's sums. A grid barrier follows.
  __device__ __forceinline__ void post(const Run& run, EpochSums& sums) {
    const EpochSums of_warp = warp_total(sums);
    sums = {};
    if (gpu::lane() == 0) warp_sums[threadIdx.x / 32] = of_warp;
    if (gridDim.x == 1) return;
    Workers::sync();
    if (threadIdx.x >= 32) return;
    const EpochSums of_block = total(warp_sums, Workers::warps);
    if (threadIdx.x == 0) run.block_sums[blockIdx.x] = of_block;
  }

  /// After that barrier, ends the epoch. The workers synchronise before they read the standing.
  __device__ __forceinline__ void close_epoch(const Run& run) {
    if (threadIdx.x >= 32) return;
    const bool alone = gridDim.x == 1;
    const EpochSums sums = total(alone ? warp_sums : run.block_sums, alone ? Workers::warps : gridDim.x);
    if (threadIdx.x > 0) return;
    Standing next = standing;
    run.course.end_epoch(next, sums);
    if (blockIdx.x == 0) run.records[standing.epochs_done - run.start.standing.epochs_done] = next.last;
    standing = next;
  }

 private:
  __device__ static EpochSums total(const EpochSums* parts, unsigned count) {
    EpochSums sums;
    constexpr unsigned in_flight = 5;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < count; first += 32 * in_flight) {
      EpochSums terms[in_flight];
#pragma unroll
      for (unsigned i = 0; i < in_flight; ++i) {
        if (first + 32 * i < count) terms[i] = parts[first + 32 * i];
      }
#pragma unroll
      for (const EpochSums& term : terms) sums = {sums.loss + term.loss, sums.error + term.error};
    }
    return warp_total(sums);
  }
};

}  // namespace indwell::network::resident
