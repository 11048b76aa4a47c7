// Runs a prompt through the model as batches of tokens, by matrix products.
#pragma once

#include <span>

#include "llm/cuda/model.hpp"

namespace indwell::llm::resident {

class Prefill {
 public:
  /// `tokens` is how many there will be in all.
  Prefill(gpu::Scope& scope, const Model& model, const Cache& cache, int tokens);

  [[nodiscard]] int batch() const { return batch_; }

  /// Queues the work that caches `count` tokens, at most a batch, from position `first` on. `tokens` is on
  /// the card, and starts at position 0. If there are `logits`, they get a row for each of the `count`.
  void run(const Token* tokens, int first, int count, float* logits);

 private:
  /// `results` becomes `inputs` times the stage's rows, or grows by that if `add`.
  void multiply(Stage stage, int layer, const float* inputs, int count, float* results, bool add = false);

  gpu::Scope& scope_;
  const Model& model_;
  Cache cache_;
  int batch_;
  /// Each has a row for each token.
  float *residual_, *normed_, *projected_, *attended_, *hidden_;
  float* widened_ = nullptr;  ///< some rows of weights, as float32
};

}  // namespace indwell::llm::resident
