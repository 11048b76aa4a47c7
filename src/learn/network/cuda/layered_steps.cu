// No block here waits for another. Threads stride over rows or parameters.
#include <algorithm>

#include "learn/network/cuda/layered_steps.hpp"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {
namespace {

using Buffers = LayeredSteps::Buffers;
using gpu::as_float4;
using gpu::load4;
constexpr int step_threads = 256, step_warps = step_threads / 32;

__device__ __forceinline__ int grid_thread() {
  return static_cast<int>(blockIdx.x * step_threads + threadIdx.x);
}
__device__ __forceinline__ int grid_threads() { return static_cast<int>(gridDim.x * step_threads); }

/// The whole warp calls it.
__device__ __forceinline__ void add_to_epoch(const Buffers& buffers, EpochSums sums) {
  sums = warp_total(sums);
  if (gpu::lane() > 0) return;
  // Only this warp adds here. Atomics just spare it the wait for the old values.
  EpochSums& total = buffers.warp_sums[grid_thread() / 32];
  atomicAdd(&total.loss, sums.loss);
  atomicAdd(&total.error, sums.error);
}

__global__ void resume_run(const __grid_constant__ Run run, const __grid_constant__ Buffers buffers) {
  *run.end = {run.first_standing(), run.start.last};
  *buffers.epochs_before = run.start.standing.epochs_done;
}

/// A warp copies `count` values, many at a time, and pads them with zeros.
__device__ __forceinline__ void copy_row(const float* from, int count, float* to, int padded) {
  constexpr int in_flight = 32;
#pragma unroll 1
  for (int first = gpu::lane(); first < padded; first += 32 * in_flight) {
    float values[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (32 * i < count - first) values[i] = from[first + 32 * i];
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (32 * i < padded - first) to[first + 32 * i] = values[i];
    }
  }
}

__global__ void __launch_bounds__(step_threads)
    gather_rows(const __grid_constant__ Run run, const __grid_constant__ Buffers buffers, int most_rows,
                bool fresh) {
  gpu::take_turn();
  const Chunk chunk = run.end->last.next(run.course, most_rows);
  if (grid_thread() == 0) *buffers.chunk = chunk;
  const Data& data = run.data;
  const Permutation order = run.course.order(chunk.epoch);
  for (int row = grid_thread() / 32; fresh && row < chunk.rows; row += grid_threads() / 32) {
    const std::int64_t source = data.row(chunk, order, row);
    const float weight = data.weights != nullptr ? data.weights[source] : 1;
    const float* targets = data.targets + source * data.target_cols;
    const float first_target = targets[0];
    copy_row(data.features + source * data.inputs, data.inputs,
             buffers.features + row * buffers.feature_pitch, buffers.feature_pitch);
    for (int col = gpu::lane(); col < data.target_cols; col += 32)
      buffers.targets[row * data.target_cols + col] = col == 0 ? first_target : targets[col];
    if (gpu::lane() == 0) buffers.weights[row] = weight;
  }
}

__global__ void __launch_bounds__(step_threads)
    score_rows(const __grid_constant__ Run run, const __grid_constant__ Buffers buffers, float* values,
               int rows, int pitch, int lanes) {
  gpu::take_turn();
  const bool training = buffers.chunk->marks.training;
  EpochSums sums;
  for (int first = grid_thread() / 32 * 32 / lanes; first < rows; first += grid_threads() / lanes) {
    const int wanted = first + gpu::lane() / lanes, row = min(wanted, rows - 1);
    const OutputRow outputs{values + row * pitch, row == wanted ? run.outputs : 0, lanes};
    outputs.score(run, run.loss, training, buffers.targets + row * run.data.target_cols, buffers.weights[row],
                  sums);
  }
  add_to_epoch(buffers, sums);
  if (grid_thread() == 0) run.end->last = *buffers.chunk;
}

template <Rule Kind>
__global__ void __launch_bounds__(step_threads)
    update_parameters(const __grid_constant__ Run run, const __grid_constant__ Buffers buffers) {
  gpu::take_turn();
  const StepFactors factors = run.end->last.factors;
  const float rate = run.end->standing.rate;
  float penalty = 0;
  for (int index = 4 * grid_thread(); index < run.trained_count; index += 4 * grid_threads()) {
    Quartet quartet{load4(run.parameters + index)};
    if (moment_count(Kind) > 0) quartet.first = load4(run.first_moments + index);
    if (moment_count(Kind) > 1) quartet.second = load4(run.second_moments + index);
    penalty += quartet.update<Kind>(run, index, load4(buffers.gradients + index), factors, rate);
    as_float4(run.parameters + index) = quartet.parameters;
    if (moment_count(Kind) > 0) as_float4(run.first_moments + index) = quartet.first;
    if (moment_count(Kind) > 1) as_float4(run.second_moments + index) = quartet.second;
  }
  add_to_epoch(buffers, {.loss = penalty});
}

// One block.
__global__ void __launch_bounds__(step_threads)
    end_epoch(const __grid_constant__ Run run, const __grid_constant__ Buffers buffers) {
  gpu::take_turn();
  EpochSums sums;
  const int count = buffers.most_blocks * step_warps;
#pragma unroll 8
  for (int index = grid_thread(); index < count; index += step_threads)
    sums = {sums.loss + buffers.warp_sums[index].loss, sums.error + buffers.warp_sums[index].error};
  for (int index = grid_thread(); index < count; index += step_threads) buffers.warp_sums[index] = {};
  auto& of_warps = gpu::static_shared<EpochSums[step_warps]>();
  sums = warp_total(sums);
  if (gpu::lane() == 0) of_warps[threadIdx.x / 32] = sums;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  sums = warp_total(threadIdx.x < step_warps ? of_warps[threadIdx.x] : EpochSums{});
  Standing standing = run.end->standing;
  __syncwarp();
  // The host queues epochs without knowing that an earlier one diverged.
  if (threadIdx.x > 0 || standing.status != Status::running) return;
  run.course.end_epoch(standing, sums);
  run.records[standing.epochs_done - 1 - *buffers.epochs_before] = standing.last;
  run.end->standing = standing;
}

__global__ void __launch_bounds__(step_threads) keep_if_best(const __grid_constant__ Run run) {
  gpu::take_turn();
  if (!run.end->standing.new_best) return;
  for (int index = 4 * grid_thread(); index < run.image_size; index += 4 * grid_threads())
    as_float4(run.best + index) = load4(run.parameters + index);
}

}  // namespace

LayeredSteps::LayeredSteps(gpu::Scope& scope, const Run& run, int rows, int feature_pitch)
    : run_(run), most_rows_(rows) {
  const auto for_rows = [&](int cols) {
    return scope.allocate<float>(static_cast<std::size_t>(rows) * static_cast<std::size_t>(cols));
  };
  const int most_blocks = 4 * scope.limits().multiprocessors;
  buffers_ = {.features = for_rows(feature_pitch),
              .targets = for_rows(run.data.target_cols),
              .weights = for_rows(1),
              .feature_pitch = feature_pitch,
              .gradients = scope.zeros<float>(static_cast<std::size_t>(run.image_size)),
              .chunk = scope.zeros<Chunk>(1),
              .epochs_before = scope.allocate<int>(1),
              .warp_sums = scope.zeros<EpochSums>(static_cast<std::size_t>(most_blocks) * step_warps),
              .most_blocks = most_blocks};
}

void LayeredSteps::resume(const gpu::Scope& scope) const {
  scope.launch(resume_run, {.threads = 1}, run_, buffers_);
}

void LayeredSteps::gather(const gpu::Scope& scope, bool fresh) const {
  scope.launch(gather_rows, grid_for(fresh ? 32LL * most_rows_ : 1), run_, buffers_, most_rows_, fresh);
}

void LayeredSteps::score(const gpu::Scope& scope, float* values, int rows, int pitch) const {
  const int lanes = lanes_for_row(run_.outputs);
  scope.launch(score_rows, grid_for(std::int64_t{rows} * lanes), run_, buffers_, values, rows, pitch, lanes);
}

void LayeredSteps::update(const gpu::Scope& scope) const {
  void (*kernel)(Run, Buffers) = nullptr;
  with_rule(run_.course.stepper.rule(),
            [&](auto rule) { kernel = update_parameters<decltype(rule)::value>; });
  scope.launch(kernel, grid_for(run_.trained_count / 4), run_, buffers_);
}

void LayeredSteps::close_epoch(const gpu::Scope& scope) const {
  scope.launch(end_epoch, grid_for(step_threads), run_, buffers_);
  if (run_.course.validation_rows > 0) scope.launch(keep_if_best, grid_for(run_.image_size / 4), run_);
}

gpu::Launch LayeredSteps::grid_for(std::int64_t work) const {
  const auto blocks =
      std::clamp<std::int64_t>(ceil_div<std::int64_t>(work, step_threads), 1, buffers_.most_blocks);
  return {.blocks = static_cast<int>(blocks), .threads = step_threads, .early = true};
}

}  // namespace indwell::network::resident
