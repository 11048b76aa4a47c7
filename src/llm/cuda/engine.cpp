// Queues a generation's launches a little ahead of its reader, who takes each token from host memory as soon
// as the kernel has written it.
#include "llm/engine.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>
#include <optional>
#include <utility>

#include "core/cancel.hpp"
#include "core/cuda/host_page.hpp"
#include "core/cuda/trace.hpp"
#include "llm/cuda/prefill.hpp"
#include "llm/cuda/sequence.hpp"

namespace indwell::llm::resident {
namespace {

class GpuEngine final : public Engine {
 public:
  GpuEngine(const Weights& weights, const RunOptions& run) : residence_(weights, run) {}

  [[nodiscard]] std::unique_ptr<Decoding> start(Job job) const override;
  void logits(std::span<const Token> tokens, float* rows, const Cancel& cancelled) const override;

 private:
  Residence residence_;
};

class GpuDecoding final : public Decoding {
 public:
  GpuDecoding(const Residence& residence, Job job)
      : residence_(residence),
        cancelled_(std::move(job.cancelled)),
        sequence_(residence, job.prompt, job.positions(), {job.sampling.seed}) {
    Decode& decode = sequence_.job;
    decode.sampling = job.sampling;
    decode.stop = job.stop;
    decode.profile = job.profile;
    if (const int known = decode.prompt_size - 1; sequence_.batches(known)) {
      const gpu::Trace trace("prompt");
      gpu::Scope scope = residence.scope();
      Prefill prefill(scope, decode.model, decode.cache, known);
      for (int first = 0; first < known; first += prefill.batch()) {
        if (first > 0) scope.wait();
        obey(cancelled_);
        prefill.run(decode.prompt, first, std::min(prefill.batch(), known - first), nullptr);
      }
      position_ = queued_ = last_launch_ = known;
    }
  }

  Step next() override {
    while (!sequence_.job.samples(position_)) take();
    return take();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds check_period{20};
  static constexpr int reports = 2 * Sequence::most_launch_tokens;
  static_assert(reports * sizeof(Report) <= gpu::HostPage::bytes);

  [[nodiscard]] Report& report_of(int position) const {
    return static_cast<Report*>(page_.data())[position % reports];
  }

  Step take() {
    // One launch waits behind that which is being read.
    while (last_launch_ <= position_ && queued_ < sequence_.positions) {
      const gpu::Trace trace("decode");
      sequence_.job.reports = &report_of(queued_);
      last_launch_ = std::exchange(queued_, sequence_.launch(queued_));
    }
    Report& report = report_of(position_++);
    Step step{.token = static_cast<Token>(await(report.biased_token)) - Report::token_bias};
    if (sequence_.job.profile) {
      for (int index = 0; index < operation_count; ++index) step.times[index] = await(report.cycles[index]);
      const double seconds = await(report.nanoseconds) * 1e-9,
                   cycles = std::reduce(step.times.begin(), step.times.end());
      for (double& time : step.times) time *= seconds / cycles;
    }
    return step;
  }

  /// Waits for the kernel to set a word, and clears it.
  unsigned await(unsigned& word) {
    const std::atomic_ref shared(word);
    while (shared.load(std::memory_order_relaxed) == 0) {
      if (const Clock::time_point now = Clock::now(); now > next_check_) {
        next_check_ = now + check_period;
        obey(cancelled_);
        if (residence_.scope().is_idle() && shared.load() == 0)
          throw std::logic_error("the decode kernel left out a token");
      }
    }
    return shared.exchange(0);
  }

  const Residence& residence_;
  Cancel cancelled_;
  Sequence sequence_;
  gpu::HostPage page_{residence_.scope()};
  int position_ = 0;     ///< of the next report
  int last_launch_ = 0;  ///< its first position
  int queued_ = 0;
  Clock::time_point next_check_ = Clock::now() + check_period;
};

std::unique_ptr<Decoding> GpuEngine::start(Job job) const {
  return std::make_unique<GpuDecoding>(residence_, std::move(job));
}

void GpuEngine::logits(std::span<const Token> tokens, float* rows, const Cancel& cancelled) const {
  const gpu::Trace trace("logits");
  const int count = static_cast<int>(tokens.size());
  const std::size_t vocabulary = residence_.model().shape.vocabulary;
  gpu::Scope card = residence_.scope();
  Sequence sequence(residence_, tokens, count, {});
  Decode& job = sequence.job;
  std::optional<Prefill> prefill;
  constexpr int most_rows = 256;
  if (sequence.batches(count)) prefill.emplace(card, job.model, job.cache, std::min(count, most_rows));
  job.logits = card.allocate<float>(std::min(count, most_rows) * vocabulary);
  for (int first = 0, end = 0; first < count; first = end) {
    obey(cancelled);
    if (prefill) {
      end = std::min(first + prefill->batch(), count);
      prefill->run(job.prompt, first, end - first, job.logits);
    } else {
      end = sequence.launch(first);
    }
    card.copy(job.logits, rows + first * vocabulary, (end - first) * vocabulary);
    card.wait();
  }
}

}  // namespace
}  // namespace indwell::llm::resident

namespace indwell::llm {

std::unique_ptr<Engine> gpu_engine(const Weights& weights, const RunOptions& run) {
  const gpu::Trace trace("upload");
  return std::make_unique<resident::GpuEngine>(weights, run);
}

}  // namespace indwell::llm
