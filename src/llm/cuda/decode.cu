// Generates many tokens in one launch.
//
// Each block owns a run of rows of every matrix, and those values of the residual. A stage's results go to
// all blocks as posted words, so there is no grid barrier: a block's workers meet once a stage, when its
// input is in shared memory, where two vectors take turns. On Hopper one more warp streams the block's
// weights into a ring, ahead of every dependency.
#include "llm/cuda/courier.cuh"
#include "llm/cuda/worker.cuh"

namespace indwell::llm::resident {
namespace {

constexpr int threads_with(bool ring) { return worker_threads + (ring ? 64 : 32); }

template <bool HasRing>
__global__ void __launch_bounds__(threads_with(HasRing), 1) decode(const __grid_constant__ Decode job) {
  if constexpr (gpu::has_mailboxes || !HasRing) {
    if (job.progress->ended) return;
    const Place place{gpu::Shared(gpu::dynamic_shared() + (HasRing ? ring_state_floats : 0)).pinned(),
                      static_cast<int>(threadIdx.x)};
    if (place.thread < stage_count) {
      const int tasks = job.model.stages[place.thread].count / task_rows(place.thread);
      const int first = ceil_div(tasks * block(), blocks());
      place.board().shares[place.thread] = {first, ceil_div(tasks * (block() + 1), blocks()) - first};
    }
    if (HasRing && place.thread < gpu::Ring::turns) place.ring().open();
    if (place.thread == 0) {
      place.worked().open();
      place.sampled().open();
    }
    __syncthreads();

    // The shuffle tells the compiler that a warp stays together.
    const int role = __shfl_sync(gpu::whole_warp, place.warp(), 0) - worker_warps;
    if (role < 0) {
      Worker<HasRing>(job, place).run();
      if (HasRing && place.thread == 0) place.ring().close();
    } else if (role == 0) {
      run_courier(job, place);
    } else if (HasRing && place.lane() == 0) {
      fill_ring(job, place);
    }
  }
}

}  // namespace

void launch(const gpu::Scope& scope, const Decode& job) {
  const Plan& plan = job.plan;
  scope.launch(plan.slots > 0 ? decode<true> : decode<false>,
               {.blocks = plan.blocks,
                .threads = threads_with(plan.slots > 0),
                .shared_bytes = plan.shared_bytes,
                .cooperative = true},
               job);
}

}  // namespace indwell::llm::resident
