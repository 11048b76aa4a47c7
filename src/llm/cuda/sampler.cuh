#pragma once

#include "llm/cuda/selection.cuh"
#include "llm/cuda/stopwatch.cuh"

namespace indwell::llm::resident {

/// What a worker keeps from one draw to the next.
class Sampler {
 public:
  __device__ explicit Sampler(const Decode& job) : job_(job), draws_(job.progress->draws) {}

  [[nodiscard]] __device__ Draws draws() const { return draws_; }

  /// Clears the last draw's histograms. Between the last layer and the classifier every block has read them,
  /// and none adds to them until it has this block's summary.
  __device__ void prepare(Place place) const {
    if (used_ == 0 || place.warp() != worker_warps - 1) return;
#pragma unroll 1
    for (unsigned i = block() * 32 + place.lane(); i < used_ * sizeof(DrawMail) / sizeof(uint4);
         i += 32 * blocks())
      reinterpret_cast<uint4*>(job_.mail.draws)[i] = {};
    __threadfence();
  }

  /// All workers call it once they have left their summaries, and get the token.
  __device__ Token sample(Place place, Stopwatch& stopwatch) {
    Selection selection(job_, place);
    stopwatch.begin_waiting();
    Briefed::sync();
    stopwatch.end_waiting();
    const Summary all = place.board().summary;
    if (all.top == Summary::not_finite) return Step::not_finite;
    if (job_.sampling.temperature == 0) return static_cast<Token>(all.token);
    const Token token = selection.choose(all, draws_.next());
    used_ = selection.rounds();
    return token;
  }

 private:
  const Decode& job_;
  Draws draws_;
  int used_ = 0;  ///< rounds of the last draw
};

}  // namespace indwell::llm::resident
