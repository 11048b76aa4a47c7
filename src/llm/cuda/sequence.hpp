// A model on a card, and the sequences that run on it.
#pragma once

#include <mutex>

#include "llm/cuda/decode.hpp"

namespace indwell::llm::resident {

class Residence {
 public:
  Residence(const Weights& weights, const RunOptions& run);

  [[nodiscard]] gpu::Scope scope() const { return {device_, stream_}; }
  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  /// RoPE's turns for at least so many positions.
  [[nodiscard]] std::shared_ptr<std::byte> turns(int positions) const;

 private:
  Device device_;
  void* stream_;
  Weights settings_;  ///< without the tensors
  Model model_;
  Plan plan_;
  gpu::Memory memory_;
  mutable std::mutex turns_mutex_;
  mutable std::shared_ptr<std::byte> turns_;
  mutable int turned_positions_ = 0;
};

/// One sequence's memory on the card, and the decode kernel's launches on it.
class Sequence {
 public:
  /// A launch does not cross a multiple of this.
  static constexpr int most_launch_tokens = 64;

  Sequence(const Residence& residence, std::span<const Token> prompt, int positions, Draws draws);

  /// Whether so many known tokens are best run as batches.
  [[nodiscard]] bool batches(int tokens) const { return tokens >= least_batch_; }
  /// Queues one launch from position `first` on, and returns where it ends.
  int launch(int first);

  int positions;
  Decode job;

 private:
  const Residence& residence_;
  int least_batch_ = 8;  ///< which costs about as much as its tokens do one by one
  int forced_splits_ = 0;
  std::shared_ptr<std::byte> turns_;
  gpu::Memory memory_;
  std::size_t mail_bytes_ = 0;
};

}  // namespace indwell::llm::resident
