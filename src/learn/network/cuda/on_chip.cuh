// Trains a network whose parameters stay in shared memory from the first step to the last.
//
// A block holds one slice's parameters, and the moments of those that it updates (see `OnChipPlan`). Its
// workers run a `Pass` over each chunk, which adds to the batch's gradients, and update at the batch's end.
// Its loaders fetch the next chunk meanwhile, and meet the workers once a chunk. Replicas meet twice a step,
// at the grid's barrier or by mailbox: when the gradients are written, and when the new parameters are.
#pragma once

#include "learn/network/cuda/on_chip_loader.cuh"
#include "learn/network/cuda/on_chip_updater.cuh"

namespace indwell::network::resident {

struct OnChipControl {
  Ledger<Workers> ledger;
  // By turn:
  Chunk chunks[2];
  bool done[2];

  /// Hands the workers a turn's chunk, and the loaders the other stage. Returns whether the launch ends
  /// instead.
  __device__ bool meet_loaders(int turn, bool finished) {
    if (threadIdx.x == 0) done[turn & 1] = finished;
    gpu::meet<barrier::first_of_meeting, OnChipPlan::workers + OnChipPlan::loaders>(0, turn);
    return finished;
  }

  __device__ bool meet_workers(int turn) const {
    gpu::meet<barrier::first_of_meeting, OnChipPlan::workers + OnChipPlan::loaders>(1, turn);
    return done[turn & 1];
  }
};

template <class Pass, Exchange Kind>
__device__ __forceinline__ void work(const Block& block, OnChipControl& control) {
  const Run& run = block.run;
  const OnChipPlan& plan = block.plan;
  const Standing& standing = control.ledger.standing;
  Updater<Kind> updater(block);
  Pass pass(block);
  gpu::GridBarrier<Workers> grid(run.barrier);
  EpochSums sums = control.ledger.resume(run);
  updater.resume();

  int turn = 0;
  for (bool done = false; !control.meet_loaders(turn, done); ++turn) {
    const Chunk& chunk = control.chunks[turn & 1];
    const Chunk::Marks marks = chunk.marks;
    if (Kind != Exchange::l2 || block.team < plan.replicas)
      pass.take(marks, (turn & 1) * plan.stage_size, turn, sums);
    // In mid-batch, the gradients so far are in shared memory.
    done = turn + 1 >= run.chunk_budget && (marks.ends_batch || !marks.training);

    const bool stepping = marks.training && marks.ends_batch;
    const bool reloading = stepping && Kind == Exchange::l2;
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

template <class Pass, Exchange Kind>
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
  if (plan.cluster() > 1) {
    if (Block::thread() < plan.mailbox_count) block.mailbox(Block::thread()).open();
    gpu::sync_cluster();
  }

  if (Block::warp() < Workers::warps) {
    work<Pass, Kind>(block, control);
  } else {
    Loader loader{run,        plan,           block.memory,
                  block.team, run.start.last, run.course.order(run.start.last.epoch)};
    int turn = 0;
    do {
      loader.load_next(control.chunks[turn & 1], block.memory + (turn & 1) * plan.stage_size);
    } while (!control.meet_workers(turn++));
  }
  // No block leaves while floats are on their way to or from it.
  if (plan.cluster() > 1) gpu::sync_cluster();
}

}  // namespace indwell::network::resident
