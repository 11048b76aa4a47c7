// The decoding ladder, on random weights. Every rung's tokens are checked against the CPU's logits for the
// same text, which come from its path for whole prompts.
#pragma once

#include <functional>
#include <optional>

#include "bench/random_model.hpp"

namespace indwell::bench {

enum class LlmJob : std::uint8_t {
  greedy,
  sampled,  ///< with the default temperature and top-p
  context,  ///< 64 greedy tokens around position 100, and 64 around position 1,000
  prompt,   ///< 512 tokens in, and the first one out
};

struct LlmSettings {
  /// If empty, the three `stories_shapes`.
  std::vector<NamedShape> models;
  std::vector<WeightType> types{WeightType::float32, WeightType::bfloat16, WeightType::int8};
  std::vector<LlmJob> jobs{LlmJob::greedy, LlmJob::sampled, LlmJob::context, LlmJob::prompt};
  int tokens = 256;  ///< for `greedy` and `sampled`
  /// Whether a GPU also runs the textbook design, which is greedy and in float32.
  bool baselines = true;
  /// Whether to measure each device's bandwidth, which takes a buffer of up to 1 GB.
  bool limit = true;
  /// With `auto`, the GPU's rungs run too, if there is one.
  RunOptions run;
};

struct LlmResult {
  std::string model, implementation, job;
  WeightType type = WeightType::float32;
  Device device;
  int tokens = 0;
  double seconds = 0;  ///< a token's, up to its arrival on the host
  /// What decoding reads in a second, and that as a share of the device's measured bandwidth.
  std::optional<double> bytes_per_second = {}, share_of_limit = {};
  /// Its time over that of the result that it is `compared_with`.
  std::optional<double> time_ratio = {};
  std::string compared_with = {};
  bool agrees = false;
};

struct LlmReporter {
  std::function<void(const LlmResult&)> result;
  std::function<void(const std::string&)> skipped;
};

void llm_ladder(const LlmSettings& settings, const LlmReporter& report);

/// How many of `tokens` could not have been sampled from their rows of `logits`, even if each logit were off
/// by `tolerance` times the largest.
int impossible_tokens(std::span<const Token> tokens, MatrixView logits, const Sampling& sampling,
                      double tolerance);

}  // namespace indwell::bench
