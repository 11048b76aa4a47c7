// Trains a network whose parameters stay in shared memory from the first step to the last.
//
// A block holds one slice's parameters, and the moments of those that it updates (see `OnChipPlan`). Its
// workers run a `Pass` over each chunk, which adds to the batch's gradients, and update at the batch's end.
// Its loaders fetch the next chunk meanwhile, and meet the workers once a chunk. If there are replicas, the
// grid meets twice a step: when the gradients are written, and when the new parameters are.
#pragma once

#include "core/cuda/cluster.cuh"
#include "learn/network/cuda/on_chip_loader.cuh"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {

using Workers = gpu::Team<1, OnChipPlan::workers>;

/// What a block's code works on.
struct Block {
  const Run& run;
  const OnChipPlan& plan;
  float* shared;
  gpu::Shared memory;  ///< the same
  int slice, team;

  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  /// Through a shuffle, which tells the compiler that the warp does not diverge on it.
  __device__ static int warp() { return __shfl_sync(gpu::whole_warp, thread() / 32, 0); }

  __device__ float* in_slice(float* image) const { return image + slice * run.image_size; }
  [[nodiscard]] __device__ float* gradients_of(int replica) const {
    return plan.replica_gradients + (slice * plan.replicas + replica) * run.image_size;
  }

  /// The workers copy whole float4s.
  __device__ static void copy(const float* from, float* to, int count) {
#pragma unroll 1
    for (int i = 4 * thread(); i < count; i += 4 * Workers::threads)
      gpu::as_float4(to + i) = gpu::load4(from + i);
  }
};

/// The workers' part in a step, after the pass.
class Updater : Block {
 public:
  __device__ explicit Updater(const Block& block)
      : Block(block), start_(team * plan.share), size_(min(plan.share, run.trained_count - start_)) {}

  __device__ void resume() const {
    copy(in_slice(run.parameters), shared, run.image_size);
    if (moments() > 0) copy(in_slice(run.first_moments) + start_, shared + plan.first_moments, size_);
    if (moments() > 1) copy(in_slice(run.second_moments) + start_, shared + plan.second_moments, size_);
  }

  __device__ void pause() const {
    if (plan.teams == 1) copy(shared, in_slice(run.parameters), run.image_size);
    if (moments() > 0) copy(shared + plan.first_moments, in_slice(run.first_moments) + start_, size_);
    if (moments() > 1) copy(shared + plan.second_moments, in_slice(run.second_moments) + start_, size_);
  }

  /// Moves this block's share of the parameters, and returns their penalty.
  __device__ __forceinline__ float step(const StepFactors factors, float rate,
                                        gpu::GridBarrier<Workers>& grid) const {
    const bool replicated = plan.teams > 1;
    Workers::sync();
    if (replicated) {
      if (plan.planes > 0 && team < plan.replicas) publish_gradients();
      grid.sync();
      collect_gradients();
      Workers::sync();
    }
    const gpu::Shared gradients = memory + (replicated ? plan.part_sums : plan.gradients);
    const int count = replicated ? plan.parts : plan.planes,
              stride = replicated ? plan.share : run.image_size;
    float penalty = 0;
    with_rule(run.course.stepper.rule(), [&](auto rule) {
      constexpr Rule kind = decltype(rule)::value;
#pragma unroll 1
      for (int i = 4 * thread(); i < size_; i += 4 * Workers::threads) {
        const gpu::Shared first = memory + plan.first_moments + i, second = memory + plan.second_moments + i;
        Quartet quartet{(memory + start_ + i).load4()};
        if (moment_count(kind) > 0) quartet.first = first.load4();
        if (moment_count(kind) > 1) quartet.second = second.load4();
        penalty +=
            quartet.update<kind>(run, start_ + i, sum_planes(gradients + i, count, stride), factors, rate);
        if (moment_count(kind) > 0) first.store(quartet.first);
        if (moment_count(kind) > 1) second.store(quartet.second);
        (memory + start_ + i).store(quartet.parameters);
        if (replicated) gpu::as_float4(in_slice(run.parameters) + start_ + i) = quartet.parameters;
      }
    });
    return penalty;
  }

  /// Starts to fetch what the other teams have updated.
  __device__ __forceinline__ void start_reload() const {
    const float* parameters = in_slice(run.parameters);
    // Each replica starts at its own share, or they would all queue at the same part of the L2 cache.
    const int count = round_up(run.trained_count, 32), first = min(start_, count) & ~31;
#pragma unroll 4
    for (int i = 4 * thread(); i < count; i += 4 * Workers::threads) {
      const int index = first + i < count ? first + i : first + i - count;
      (memory + index).copy4_async(parameters + index);
    }
    gpu::commit_copies();
  }

 private:
  [[nodiscard]] __device__ int moments() const { return moment_count(run.course.stepper.rule()); }

  __device__ __forceinline__ static float4 sum_planes(gpu::Shared first, int count, int stride) {
    float4 sums = first.load4();
    // By the bits of the count, which loads many at once and tests little.
    const auto add = [&](auto planes) {
      float4 terms[planes.value];
#pragma unroll
      for (float4& term : terms) {
        first += stride;
        term = first.load4();
      }
#pragma unroll
      for (const float4& term : terms) sums += term;
    };
    const int more = count - 1;
    if (more == 0) return sums;
    if ((more & 1) != 0) add(Constant<1>{});
    if ((more & 2) != 0) add(Constant<2>{});
#pragma unroll 1
    for (int left = more / 4; left > 0; --left) add(Constant<4>{});
    return sums;
  }

  __device__ __forceinline__ void publish_gradients() const {
    float* mine = gradients_of(team);
#pragma unroll 1
    for (int i = 4 * thread(); i < run.trained_count; i += 4 * Workers::threads) {
      gpu::as_float4(mine + i) = sum_planes(memory + plan.gradients + i, plan.planes, run.image_size);
    }
  }

  /// Each part takes every `parts`th replica.
  __device__ __forceinline__ void collect_gradients() const {
    constexpr int in_flight = 8;
    const int stride = plan.parts * run.image_size;
#pragma unroll 1
    for (int i = part_offset_; part_ < plan.parts && i < size_; i += 4 * Workers::threads) {
      float4 sums{};
      const float* next = gradients_of(part_) + start_ + i;
#pragma unroll 1
      for (int left = plan.replicas - part_; left > 0;
           left -= in_flight * plan.parts, next += in_flight * stride) {
        float4 terms[in_flight] = {};
#pragma unroll
        for (int j = 0; j < in_flight; ++j) {
          if (j * plan.parts < left) terms[j] = gpu::load4(next + j * stride);
        }
#pragma unroll
        for (const float4& term : terms) sums += term;
      }
      (memory + plan.part_sums + part_ * plan.share + i).store(sums);
    }
  }

  int start_, size_;
  int part_ = 4 * thread() / plan.share, part_offset_ = 4 * thread() % plan.share;
};

struct OnChipControl {
  Ledger<Workers> ledger;
  Chunk chunks[2];
};

template <class Pass>
__device__ __forceinline__ void work(const Block& block, OnChipControl& control) {
  constexpr int everyone = OnChipPlan::workers + OnChipPlan::loaders;
  const Run& run = block.run;
  const OnChipPlan& plan = block.plan;
  const Standing& standing = control.ledger.standing;
  const Updater updater(block);
  Pass pass(block);
  gpu::GridBarrier<Workers> grid(run.barrier);
  EpochSums sums = control.ledger.resume(run);
  updater.resume();

  int turn = 0;
  for (bool done = false; !gpu::meet<everyone>(done); ++turn) {
    const Chunk& chunk = control.chunks[turn & 1];
    const Chunk::Marks marks = chunk.marks;
    if (block.team < plan.replicas) pass.take(marks, (turn & 1) * plan.stage_size, turn, sums);
    // In mid-batch, the gradients so far are in shared memory.
    done = turn + 1 >= run.chunk_budget && (marks.ends_batch || !marks.training);

    const bool stepping = marks.training && marks.ends_batch;
    const bool reloading = stepping && plan.teams > 1;
    if (stepping) sums.loss += updater.step(chunk.factors, standing.rate, grid);
    if (!reloading && !marks.ends_epoch) continue;

    if (marks.ends_epoch) control.ledger.post(run, sums);
    grid.sync();
    if (reloading && block.team < plan.replicas) updater.start_reload();
    if (marks.ends_epoch) control.ledger.close_epoch(run);
    gpu::await_copies();
    if (!marks.ends_epoch) continue;
    Workers::sync();
    if (standing.new_best && block.team == 0)
      Block::copy(block.shared, block.in_slice(run.best), run.image_size);
    done |= standing.status != Status::running;
  }
  control.ledger.pause(run, sums, control.chunks[(turn - 1) & 1]);
  updater.pause();
}

template <class Pass>
__global__ void __launch_bounds__(OnChipPlan::workers + OnChipPlan::loaders, 1)
    train_on_chip(const __grid_constant__ Run run, const __grid_constant__ OnChipPlan plan) {
  constexpr int everyone = OnChipPlan::workers + OnChipPlan::loaders;
  static_assert(sizeof(OnChipControl) <= OnChipPlan::reserved_bytes);
  auto& control = gpu::static_shared<OnChipControl>();
  float* shared = gpu::dynamic_shared();
  const int index = static_cast<int>(blockIdx.x);
  const Block block{
      run, plan, shared, gpu::Shared(shared).pinned(), index % plan.slices, index / plan.slices};

  // Padding is zero, and stays so.
  for (int i = 4 * Block::thread(); i < plan.shared_floats; i += 4 * everyone)
    gpu::as_float4(shared + i) = {};
  __syncthreads();
  if (plan.slices > 1) {
    if (Block::thread() < 2 * plan.planes) {
      gpu::Mailbox{block.memory + plan.shallow.mailboxes + gpu::Mailbox::floats * Block::thread()}.open();
    }
    gpu::sync_cluster();
  }

  if (Block::warp() < Workers::warps) {
    work<Pass>(block, control);
  } else {
    Loader loader{run,        plan,           block.memory,
                  block.team, run.start.last, run.course.order(run.start.last.epoch)};
    int stage = 0;
    do {
      loader.load_next(control.chunks[stage], block.memory + stage * plan.stage_size);
      stage ^= 1;
    } while (!gpu::meet<everyone>(false));
  }
  // No block leaves while floats are on their way to or from it.
  if (plan.slices > 1) gpu::sync_cluster();
}

}  // namespace indwell::network::resident
