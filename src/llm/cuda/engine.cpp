// Queues a generation's launches a little ahead of its reader, who takes each token from host memory as soon
// as the kernel has written it.
#include "llm/engine.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <utility>

#include "core/cuda/host_page.hpp"
#include "core/cuda/trace.hpp"
#include "indwell/error.hpp"
#include "llm/cuda/decode.hpp"
#include "llm/cuda/prefill.hpp"

namespace indwell::llm::resident {
double marks[16];
namespace {

constexpr int most_launch_tokens = 64;
/// What a launch may read: some 50 ms on the slowest cards.
constexpr double most_launch_bytes = 12e9;
/// A batch costs as much as this many tokens do one by one.
constexpr int least_batch = 8;

/// INDWELL_LLM_PLAN=batched|stepwise[,SPLITS]
struct Forced {
  Forced() {
    const char* setting = std::getenv("INDWELL_LLM_PLAN");
    const std::string_view text = setting == nullptr ? "" : setting;
    batched = text.starts_with("batched");
    stepwise = text.starts_with("stepwise");
    if (text.find(',') != std::string_view::npos)
      splits = static_cast<int>(std::bit_ceil<unsigned>(std::clamp(text.back() - '0', 1, most_splits)));
  }

  [[nodiscard]] bool batches(int tokens) const {
    return batched ? tokens > 0 : !stepwise && tokens >= least_batch;
  }

  bool batched = false, stepwise = false;
  int splits = 0;
};

class GpuEngine final : public Engine {
 public:
  GpuEngine(const Weights& weights, const RunOptions& run)
      : device(run.device),
        stream(run.stream),
        uploaded(scope(), weights, run.cancelled),
        plan(plan_for(uploaded.model, scope().limits())) {
    const std::vector<Turn> table = rope_turns(weights, weights.shape.context);
    const gpu::Scope card = scope();
    turns = card.keep(table.size() * sizeof(Turn), "use the CPU");
    card.copy(table.data(), reinterpret_cast<Turn*>(turns.get()), table.size());
    card.wait();
  }

  [[nodiscard]] gpu::Scope scope() const { return {device, stream}; }
  [[nodiscard]] std::unique_ptr<Decoding> start(Job job) const override;
  void logits(std::span<const Token> tokens, float* rows, const Cancel& cancelled) const override;

  Device device;
  void* stream;
  UploadedModel uploaded;
  Plan plan;
  gpu::Memory turns;
};

/// One sequence's memory on the card, and the decode kernel's launches on it.
class Sequence {
 public:
  Sequence(const gpu::Scope& scope, const GpuEngine& engine, std::span<const Token> prompt, int positions,
           Draws draws)
      : positions(positions) {
    const Model& model = engine.uploaded.model;
    job.model = model;
    job.plan = plan_for(model, scope.limits());  // TUNE
    job.cache = {.head_bytes = std::int64_t{round_up(positions, 8)} * 2 * model.padded_head *
                               value_bytes(model.cache_type),
                 .turns = reinterpret_cast<const Turn*>(engine.turns.get())};
    job.prompt_size = static_cast<int>(prompt.size());

    const std::size_t cache_bytes = job.cache.head_bytes * model.shape.layers * model.shape.kv_heads;
    mail_bytes_ = lay_out_mail(model, job.plan, nullptr, job.mail);
    memory_ = scope.keep(mail_bytes_ + cache_bytes + sizeof(Progress) + prompt.size_bytes(),
                         "generate fewer tokens, or use the CPU");
    lay_out_mail(model, job.plan, memory_.get(), job.mail);
    job.cache.pages = memory_.get() + mail_bytes_;
    scope.clear(job.cache.pages, cache_bytes);
    job.progress = reinterpret_cast<Progress*>(job.cache.pages + cache_bytes);
    auto* tokens = reinterpret_cast<Token*>(job.progress + 1);
    job.prompt = tokens;
    const Progress start{draws, 0, false};
    scope.copy(&start, job.progress, 1);
    scope.copy(prompt.data(), tokens, prompt.size());
  }

  /// Queues one launch from position `first` on, and returns where it ends.
  int launch(const gpu::Scope& scope, int first) {
    const int length = static_cast<int>(
        std::clamp<double>(most_launch_bytes / job.model.token_bytes(), 1, most_launch_tokens));
    job.first = first;
    // Splits change only at multiples of the longest launch, so a position's bits do not depend on the
    // prompt.
    job.end = std::min({first + length, round_up(first + 1, most_launch_tokens), positions});
    const int splits = forced.splits > 0
                           ? forced.splits
                           : splits_at(round_up(first + 1, most_launch_tokens) - 1, job.model, job.plan);
    job.split_shift = std::countr_zero(static_cast<unsigned>(splits));
    scope.clear(memory_.get(), mail_bytes_);
    resident::launch(scope, job);
    return job.end;
  }

  Forced forced;
  int positions;
  Decode job;

 private:
  gpu::Memory memory_;
  std::size_t mail_bytes_ = 0;
};

void obey(const Cancel& cancelled) {
  if (cancelled && cancelled()) throw Cancelled();
}

class GpuDecoding final : public Decoding {
 public:
  GpuDecoding(const GpuEngine& engine, Job job)
      : engine_(engine),
        cancelled_(std::move(job.cancelled)),
        sequence_(engine.scope(), engine, job.prompt, job.positions(), {job.sampling.seed}) {
    Decode& decode = sequence_.job;
    decode.sampling = job.sampling;
    decode.stop = job.stop;
    decode.profile = job.profile;
    if (const int known = decode.prompt_size - 1; sequence_.forced.batches(known)) {
      const gpu::Trace trace("prompt");
      gpu::Scope scope = engine.scope();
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
  static constexpr int reports = 2 * most_launch_tokens;
  static_assert(reports * sizeof(Report) <= gpu::HostPage::bytes);

  [[nodiscard]] Report& report_of(int position) const {
    return static_cast<Report*>(page_.data())[position % reports];
  }

  Step take() {
    // One launch waits behind that which is being read.
    while (last_launch_ <= position_ && queued_ < sequence_.positions) {
      const gpu::Trace trace("decode");
      sequence_.job.reports = &report_of(queued_);
      last_launch_ = std::exchange(queued_, sequence_.launch(engine_.scope(), queued_));
    }
    Report& report = report_of(position_++);
    Step step{.token = static_cast<Token>(await(report.biased_token)) - Report::token_bias};
    if (sequence_.job.profile) {
      for (int index = 0; index < 2 * operation_count; ++index) {
        const unsigned cycles = await(report.cycles[index]);
        step.times[std::min(index, operation_count - 1)] += cycles;
        marks[index] += cycles;
      }
      const double seconds = await(report.nanoseconds) * 1e-9,
                   cycles = std::reduce(step.times.begin(), step.times.end());
      for (double& time : step.times) time *= seconds / cycles;
    }
    return step;
  }

  /// Waits for the kernel to set a word, and clears it.
  unsigned await(unsigned& word) {
    using Clock = std::chrono::steady_clock;
    const std::atomic_ref shared(word);
    while (shared.load(std::memory_order_relaxed) == 0) {
      if (const Clock::time_point now = Clock::now(); now > next_check_) {
        next_check_ = now + std::chrono::milliseconds(20);
        obey(cancelled_);
        if (engine_.scope().is_idle() && shared.load() == 0)
          throw std::logic_error("the decode kernel left out a token");
      }
    }
    return shared.exchange(0);
  }

  const GpuEngine& engine_;
  Cancel cancelled_;
  Sequence sequence_;
  gpu::HostPage page_{engine_.scope()};
  int position_ = 0;     ///< of the next report
  int last_launch_ = 0;  ///< its first position
  int queued_ = 0;
  std::chrono::steady_clock::time_point next_check_ =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
};

std::unique_ptr<Decoding> GpuEngine::start(Job job) const {
  return std::make_unique<GpuDecoding>(*this, std::move(job));
}

void GpuEngine::logits(std::span<const Token> tokens, float* rows, const Cancel& cancelled) const {
  const gpu::Trace trace("logits");
  const int count = static_cast<int>(tokens.size());
  const std::size_t vocabulary = uploaded.model.shape.vocabulary;
  gpu::Scope card = scope();
  Sequence sequence(card, *this, tokens, count, {});
  Decode& job = sequence.job;
  std::optional<Prefill> prefill;
  constexpr int most_rows = 256;
  if (sequence.forced.batches(count)) prefill.emplace(card, job.model, job.cache, std::min(count, most_rows));
  job.logits = card.allocate<float>(std::min(count, most_rows) * vocabulary);
  for (int first = 0, end = 0; first < count; first = end) {
    obey(cancelled);
    if (prefill) {
      end = std::min(first + prefill->batch(), count);
      prefill->run(job.prompt, first, end - first, job.logits);
    } else {
      end = sequence.launch(card, first);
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
