// The warp of a decode block that does the serial parts of attention and of sampling, while the workers do
// the rest.
#pragma once

#include "llm/cuda/head_splits.cuh"

namespace indwell::llm::resident {

/// Joins the workers' summaries, and then those of all blocks.
__device__ __forceinline__ Summary share_summaries(const Decode& job, Place place, int round, int handover) {
  const int lane = place.lane();
  unsigned* mail = gpu::opaque(job.mail.summaries + 4 * block() + lane);
  place.worked().take(handover);
  const Summary mine = Summary(place.board().summaries[lane % worker_warps]).of_warp();
  // The token's word carries the bit that posting takes from the top.
  const unsigned word = lane == 0   ? mine.top
                        : lane == 1 ? mine.token << 2 | (mine.top & 1) << 1
                                    : mine.bottom;
  if (lane < 4) gpu::post(mail, word, round);

  constexpr int at_once = 5;
  Summary all;
#pragma unroll 1
  for (int first = 0; first < blocks(); first += 32 * at_once) {
    gpu::Words<4> words[at_once];
    gpu::poll([&] {
      unsigned strays = 0;
#pragma unroll
      for (int i = 0; i < at_once; ++i)
        words[i] = gpu::Words<4>(job.mail.summaries + 4 * min(first + lane + 32 * i, blocks() - 1));
#pragma unroll
      for (int i = 0; i < at_once; ++i) strays |= words[i].strays(round);
      return __all_sync(gpu::whole_warp, (strays & 1) == 0);
    });
#pragma unroll
    for (const auto& [bits] : words)
      all.add({(bits[0] & ~1U) | (bits[1] >> 1 & 1), bits[1] >> 2, bits[2] & ~1U});
  }
  return all.of_warp();
}

__device__ __forceinline__ void run_courier(const Decode& job, Place place) {
  int round = 0, samples = 0, handovers = 0;
#pragma unroll 1
  for (int position = job.first; position < job.end; ++position) {
#pragma unroll 1
    for (int layer = 0; layer < job.model.shape.layers; ++layer) {
      ++round;
      for_each_split(job, place.fresh(), layer, position,
                     [&](const auto& split) { split.deliver(round, handovers++); });
    }
    if (!job.samples(position)) continue;
    const Summary summary = share_summaries(job, place.fresh(), samples + 1, handovers++);
    if (place.lane() == 0) place.board().summary = summary;
    Briefed::arrive();
    place.sampled().take(samples++);
    if (ends(job, place.board().token)) return;
  }
}

}  // namespace indwell::llm::resident
