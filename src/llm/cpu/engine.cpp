#include "llm/engine.hpp"

#include <cstdlib>
#include <string_view>

#include "llm/cpu/pass.hpp"
#include "llm/cpu/sampler.hpp"

namespace indwell::llm {
namespace cpu {
namespace {

/// A model that fits in one core's cache is fastest there.
int threads_for(const Weights& weights, int requested) {
  constexpr double least_bytes = 768 << 10;
  return static_cast<int>(
      std::clamp<double>(weights.per_token(&Tensor::bytes) / least_bytes, 1, allowed_threads(requested)));
}

/// How many of `count` tokens to take at once. A batch first widens the weights to float32, which a few
/// tokens do not repay.
int batch_for(std::size_t count, WeightType type) {
  constexpr std::size_t most = 128;  // Twice as many gain 3%, for 7 MB more at a width of 768.
  const std::size_t least = 12 / value_bytes(type);
  const char* plan = std::getenv("INDWELL_LLM_PLAN");
  if (count < least || (plan != nullptr && std::string_view(plan).starts_with("stepwise"))) return 1;
  return static_cast<int>(ceil_div(count, ceil_div(count, most)));
}

class CpuDecoding final : public Decoding {
 public:
  CpuDecoding(const Weights& weights, Job job, int threads)
      : job_(std::move(job)),
        workers_(threads, job_.cancelled),
        pass_(weights, job_.positions(), batch_for(job_.prompt.size() - 1, weights.type), workers_),
        sampler_(job_.sampling, weights.shape.vocabulary, workers_),
        logits_(1, weights.shape.vocabulary),
        unread_(job_.prompt.data(), job_.prompt.size() - 1),
        last_(job_.prompt.back()) {}

  Step next() override {
    pass_.run(std::exchange(unread_, {}), nullptr);
    if (job_.profile) workers_.start_timing();
    pass_.run({&last_, 1}, logits_.data());
    workers_.begin(Operation::sampling);
    last_ = sampler_.pick(logits_.data());
    return {last_, workers_.end_timing()};
  }

 private:
  Job job_;
  Workers workers_;
  Pass pass_;
  Sampler sampler_;
  Matrix logits_;
  std::span<const Token> unread_;
  Token last_;
};

class CpuEngine final : public Engine {
 public:
  CpuEngine(Weights weights, int threads) : weights_(std::move(weights)), threads_(threads) {}

  [[nodiscard]] std::unique_ptr<Decoding> start(Job job) const override {
    return std::make_unique<CpuDecoding>(weights_, std::move(job), threads_for(weights_, threads_));
  }

  void logits(std::span<const Token> tokens, float* rows, const Cancel& cancelled) const override {
    Workers workers(threads_for(weights_, threads_), cancelled);
    Pass(weights_, static_cast<int>(tokens.size()), batch_for(tokens.size(), weights_.type), workers)
        .run(tokens, rows);
  }

 private:
  Weights weights_;
  int threads_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Engine> cpu_engine(Weights weights, const RunOptions& run) {
  return std::make_unique<cpu::CpuEngine>(std::move(weights), run.threads);
}

}  // namespace indwell::llm
