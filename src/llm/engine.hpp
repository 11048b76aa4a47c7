// What the front hands to a device.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "llm/weights.hpp"

namespace indwell::llm {

using Cancel = std::function<bool()>;

/// A checked generation, which fits in the context.
///
/// Each sampled token takes one draw, unless the temperature is 0: then it is the first of the likeliest.
/// With neither a top-k nor a top-p, the draw walks the distribution in the order of the ids. Otherwise the
/// tokens are sorted by falling logit, then by id; `top_k` are kept; of those, all through the first at which
/// the running sum passes `top_p` of their mass; and the draw walks what is left.
struct Job {
  std::vector<Token> prompt;  ///< not empty
  int count = 0;              ///< the most tokens to sample, at least 1
  /// The seed is not 0. "No top-p" is 1, and "no top-k" is 0.
  Sampling sampling;
  /// The generation ends once this has been sampled; -1 for never.
  Token stop = -1;
  bool profile = false;
  Cancel cancelled;

  /// The last sampled token is not run through the model.
  [[nodiscard]] int positions() const { return static_cast<int>(prompt.size()) + count - 1; }
};

struct Step {
  /// Stands for the token where a logit is NaN or infinite, and ends the generation.
  static constexpr Token not_finite = -2;

  Token token = 0;
  OperationTimes times = {};  ///< if the job is profiled; without the rest of the prompt
};

/// One job under way, with its own cache. It may be dropped at any point, and must not outlive its engine.
class Decoding {
 public:
  virtual ~Decoding() = default;
  /// Called until the job has ended, from any one thread at a time.
  virtual Step next() = 0;
};

/// A model on a device. Threads may share it.
class Engine {
 public:
  virtual ~Engine() = default;
  [[nodiscard]] virtual std::unique_ptr<Decoding> start(Job job) const = 0;
  /// Writes a row of the vocabulary's length for each of `tokens`, which are checked, to host memory.
  virtual void logits(std::span<const Token> tokens, float* rows, const Cancel& cancelled) const = 0;
};

std::unique_ptr<Engine> cpu_engine(Weights weights, const RunOptions& run);

/// A GPU's cache pads each head to this many values.
inline int gpu_head_size(const Shape& shape) {
  return static_cast<int>(std::bit_ceil<unsigned>(std::max(shape.head_size, 64)));
}

/// Keeps nothing of `weights` on the host. `run.device` is a usable GPU. Call it under `gpu::built`.
std::unique_ptr<Engine> gpu_engine(const Weights& weights, const RunOptions& run);

}  // namespace indwell::llm
