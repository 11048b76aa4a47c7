// How a block's weights and cached pages reach its workers: through the ring, or else straight from global
// memory.
#pragma once

#include "llm/cuda/block.cuh"

namespace indwell::llm::resident {

/// A task's bytes, which the whole warp reads between `receive` and `release`.
template <bool HasRing>
struct Parcel {
  __device__ void receive() const {
    if (HasRing) ticket.receive();
  }
  __device__ void release() const {
    if (HasRing) ticket.release();
  }

  const std::byte* data;
  gpu::Ring::Ticket ticket;
};

/// The workers' end. They all take the same runs of tasks, in the order of `fill_ring`.
template <bool HasRing>
class Feed {
 public:
  /// Returns a function that gives each task's `Parcel`, less its first `skip` bytes.
  __device__ auto take(const Plan& plan, Place place, const Chunking& chunking, const Tasks& tasks) {
    const unsigned first_chunk = chunks_;
    chunks_ += chunking.chunk_of(tasks.count + chunking.tasks - 1);
    return [=, &plan, &chunking](int task, int skip) {
      if constexpr (HasRing) {
        const int index = chunking.chunk_of(task),
                  within = (task - index * chunking.tasks) * tasks.bytes + skip;
        const gpu::Shared data = (place.start + plan.slot_of(first_chunk + index)).plus_bytes(within);
        return Parcel<true>{data.opaque().pointer<const std::byte>(),
                            place.ring().ticket(first_chunk + index)};
      } else {
        return Parcel<false>{tasks.first + std::int64_t{task} * tasks.step + skip, {place.start}};
      }
    };
  }

 private:
  unsigned chunks_ = 0;
};

static_assert(Chunking::most_tasks <= gpu::Ring::most_readers);

/// The other end: one thread runs ahead through all the launch's tokens.
__device__ __forceinline__ void fill_ring(const Decode& job, Place place) {
  const Plan& plan = job.plan;
  gpu::RingFiller filler(place.ring(), plan.slots);
  // A fraction cannot be zero.
  const gpu::Retention of_layers(1e-3F), of_classifier(plan.cached_fraction);
  bool open = true;
  const auto push = [&](const Chunking& chunking, const Tasks& tasks, gpu::Retention retention) {
    // Tasks that follow one another are one run of bytes.
    const bool apart = tasks.step != tasks.bytes;
#pragma unroll 1
    for (int first = 0; first < tasks.count && open; first += chunking.tasks) {
      const int count = min(tasks.count - first, chunking.tasks);
      open = filler.push(place.start + plan.slot_of(filler.next()), count,
                         {.first = tasks.first + std::int64_t{first} * tasks.step,
                          .bytes = count * tasks.bytes,
                          .piece = apart ? tasks.bytes : gpu::RingFiller::best_piece,
                          .step = apart ? tasks.step : gpu::RingFiller::best_piece,
                          .retention = retention});
    }
  };

  const int last = classifier * job.model.shape.layers;
#pragma unroll 1
  for (int position = job.first; position < job.end && open; ++position) {
#pragma unroll 1
    for (int step = 0; step < last + (job.classifies(position) ? 1 : 0) && open; ++step) {
      const int stage = step == last ? classifier : step % classifier,
                layer = step == last ? 0 : step / classifier;
#pragma unroll 1
      for (int split = block(); stage == output && split < job.head_splits(); split += blocks()) {
        // The ring is no longer than a token, so the courier has written the last token's page.
        gpu::order_before_bulk_copies();
        push(plan.page_chunking, cached_pages(job, split, layer, position), of_layers);
      }
      push(plan.chunkings[stage], rows_of(job, stage, layer, place.board().shares[stage]),
           step == last ? of_classifier : of_layers);
    }
  }
  filler.finish();
}

}  // namespace indwell::llm::resident
