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
  Chunk chunks[2];  ///< by turn
};

template <class Pass, Exchange Kind>
class Worker : Block {
 public:
  __device__ Worker(const Block& block, OnChipControl& control)
      : Block(block), control_(control), updater_(block), pass_(block), grid_(run.barrier) {}

  __device__ __forceinline__ void resume() {
    sums_ = control_.ledger.resume(run);
    updater_.resume();
    pass_.resume();
  }

  __device__ __forceinline__ void pause(int last_turn) const {
    control_.ledger.pause(run, sums_, control_.chunks[last_turn & 1]);
    updater_.pause();
  }

  /// Works through a turn's chunk. Returns whether the launch ends with it.
  __device__ __forceinline__ bool work(int turn) {
    const Standing& standing = control_.ledger.standing;
    const Chunk& chunk = control_.chunks[turn & 1];
    const Chunk::Marks marks = chunk.marks;
    const bool has_rows = Kind != Exchange::l2 || team < plan.replicas;
    if (has_rows) pass_.take(marks, (turn & 1) * plan.stage_size, turn, sums_);
    // In mid-batch, the gradients so far are in shared memory.
    const bool due = turn + 1 >= run.chunk_budget && (marks.ends_batch || !marks.training);

    const bool stepping = marks.training && marks.ends_batch;
    const bool reloading = stepping && Kind == Exchange::l2;
    if (stepping) sums_.loss += updater_.step(chunk.factors, standing.rate, grid_);
    if (!reloading && !marks.ends_epoch) [[likely]]
      return due;

    if (marks.ends_epoch) control_.ledger.post(run, sums_);
    grid_.sync();
    if (reloading && has_rows) updater_.start_reload();
    if (marks.ends_epoch) control_.ledger.close_epoch(run);
    gpu::await_copies();
    if (!marks.ends_epoch) return due;
    Workers::sync();
    if (standing.new_best && team == 0) copy(shared, in_slice(run.best), run.image_size);
    return due || standing.status != Status::running;
  }

 private:
  OnChipControl& control_;
  Updater<Kind> updater_;
  Pass pass_;
  gpu::GridBarrier<Workers> grid_;
  EpochSums sums_;
};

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
  if (Block::thread() == 0) control.chunks[1] = run.start.last;
  __syncthreads();
  if (plan.cluster() > 1) {
    if (Block::thread() < plan.mailbox_count) block.mailbox(Block::thread()).open();
    gpu::sync_cluster();
  }

  const bool works = Block::warp() < Workers::warps;
  Worker<Pass, Kind> worker(block, control);
  Loader loader{run, plan, block.memory, block.team, run.course.order(run.start.last.epoch)};
  if (works) worker.resume();
  // The loaders are a turn ahead. Two loops would be a little quicker, but compute-sanitizer accepts a
  // barrier only where all its warps reach it in one place.
  int turn = -1;
  for (bool done = false;; ++turn) {
    if (!works) {
      loader.load(control.chunks[turn & 1], control.chunks[~turn & 1],
                  block.memory + (~turn & 1) * plan.stage_size);
    } else if (turn >= 0) {
      done = worker.work(turn);
    }
    if (__syncthreads_or(done)) break;
  }
  if (works) worker.pause(turn);
  // No block leaves while floats are on their way to or from it.
  if (plan.cluster() > 1) gpu::sync_cluster();
}

}  // namespace indwell::network::resident
