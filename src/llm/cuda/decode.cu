// Generates many tokens in one launch.
//
// Each block owns a run of rows of every matrix, and those values of the residual. A stage's results go to
// all blocks as posted words, so there is no grid barrier: a block's workers meet once a stage, when its
// input is in shared memory, where two vectors take turns. On Hopper one more warp streams the block's
// weights into a ring, ahead of every dependency.
#include "core/cuda/target.cuh"
#include "llm/cuda/courier.cuh"
#include "llm/cuda/worker.cuh"

namespace indwell::llm::resident {
namespace {

constexpr int threads_with(bool ring) { return worker_threads + (ring ? 64 : 32); }

/// Brings the first of the pages that the block is dealt into the L2 cache.
__device__ __forceinline__ void prefetch_cache(const Decode& job, gpu::RingFiller& filler, int layer,
                                               int position) {
  const Model& model = job.model;
  const int head = block() >> job.split_shift, bytes = page_values * value_bytes(model.cache_type);
  if (head >= model.shape.heads) return;
  const std::byte* pages = job.cache.pages_of(model, layer, model.kv_head_of(head));
  const int end =
      min(ceil_div(2 * position * model.padded_head, page_values), 4 * worker_warps << job.split_shift);
#pragma unroll 1
  for (int page = block() & (job.splits() - 1); page < end; page += job.splits())
    filler.prefetch(pages + page * bytes, bytes);
}

/// One thread pushes the block's rows, in the order in which its workers take them.
__device__ __forceinline__ void stream_weights(const Decode& job, Place place) {
  const Plan& plan = job.plan;
  gpu::RingFiller filler(place.board().ring, plan.slots, gpu::Retention(plan.cached_fraction));
  filler.unhurried_cycles_a_kilobyte = plan.paces[0];
  const int last = classifier * job.model.shape.layers;
#pragma unroll 1
  for (int position = job.first; position < job.end; ++position) {
#pragma unroll 1
    for (int step = 0; step < last + (job.classifies(position) ? 1 : 0); ++step) {
      const int stage = step == last ? classifier : step % classifier;
      if (stage == qkv && plan.delays[1] % 2 == 0) prefetch_cache(job, filler, step / classifier, position);
      const Rows& rows = job.model.stages[stage];
      const Share share = place.board().shares[stage];
      const int task_bytes = task_rows(stage) * rows.row_bytes, most = plan.chunkings[stage].tasks;
      const std::byte* source =
          rows.row(step == last ? 0 : step / classifier, task_rows(stage) * share.first);
#pragma unroll 1
      for (int left = share.count; left > 0; left -= most, source += most * task_bytes) {
        const int tasks = min(left, most);
        if (!filler.push(gpu::Shared(place.floats(plan.slot_of(filler.next()))), source, tasks * task_bytes,
                         tasks))
          return filler.finish();
      }
    }
  }
  filler.finish();
}

template <bool HasRing>
__global__ void __launch_bounds__(threads_with(HasRing), 1) decode(const __grid_constant__ Decode job) {
  if constexpr (gpu::has_bulk_copies || !HasRing) {
    if (job.progress->ended) return;
    const Place place;
    if (place.thread < stage_count) {
      const int tasks = job.model.stages[place.thread].count / task_rows(place.thread);
      const int first = ceil_div(tasks * block(), blocks());
      place.board().shares[place.thread] = {first, ceil_div(tasks * (block() + 1), blocks()) - first};
    }
    if (HasRing && place.thread < gpu::Ring::turns) place.board().ring.open();
    __syncthreads();

    // The shuffle tells the compiler that a warp stays together.
    const int role = __shfl_sync(gpu::whole_warp, place.warp(), 0) - worker_warps;
    if (role < 0) {
      Worker<HasRing>(job, place).run();
      if (HasRing && place.thread == 0) place.board().ring.close();
    } else if (role == 0) {
      run_courier(job, place);
    } else if (HasRing && place.lane() == 0) {
      stream_weights(job, place);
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
