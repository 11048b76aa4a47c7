// What the host tells the decode kernel, and what it hears back.
#pragma once

#include "llm/cuda/plan.hpp"

namespace indwell::llm::resident {

/// The blends of one head's splits.
struct alignas(128) HeadMail {
  unsigned sums[most_splits][most_head_size];
  unsigned totals[most_splits][2];  ///< the top score and the weight
};

/// A mass above a count.
using Tally = unsigned long long;

/// A draw takes one, and up to five more for each of top-k, top-p and the draw.
inline constexpr int most_draw_rounds = 16;

/// The histograms of one round of a draw.
struct alignas(128) DrawMail {
  Tally cut[bins], pick[bins];
  unsigned tokens[bins];  ///< one of each bin of `pick`, plus 1
};

/// The global memory through which blocks pass their results. It is zero when a launch starts.
struct Mail {
  /// Each stage's but the classifier's. Those of `output` and `down` are the new residual.
  unsigned* results[classifier] = {};
  HeadMail* blends = nullptr;
  unsigned* attended = nullptr;
  unsigned* summaries = nullptr;  ///< four words from each block
  DrawMail* draws = nullptr;
};

/// What one launch leaves for the next.
struct Progress {
  Draws draws;
  Token token;
  bool ended;
};

/// In host memory. The kernel sets each word once, and never to zero.
struct Report {
  static constexpr int token_bias = 3;

  unsigned biased_token;
  unsigned nanoseconds;
  unsigned cycles[operation_count];  ///< of the grid's first thread
};

struct Decode {
  Model model;
  Plan plan;
  Cache cache;
  Mail mail;
  int first = 0, end = 0;  ///< the positions
  int split_shift = 0;     ///< 2 to this power blocks share a head
  const Token* prompt = nullptr;
  int prompt_size = 0;
  /// If set, gets a row for each position, and nothing is sampled.
  float* logits = nullptr;
  Sampling sampling;
  Token stop = -1;
  Progress* progress = nullptr;
  Report* reports = nullptr;  ///< one for each position
  bool profile = false;

  [[nodiscard]] INDWELL_PORTABLE bool samples(int position) const {
    return logits == nullptr && position + 1 >= prompt_size;
  }
  [[nodiscard]] INDWELL_PORTABLE bool classifies(int position) const {
    return logits != nullptr || samples(position);
  }
  [[nodiscard]] INDWELL_PORTABLE int splits() const { return 1 << split_shift; }
  [[nodiscard]] INDWELL_PORTABLE int head_splits() const { return model.shape.heads << split_shift; }
};

void launch(const gpu::Scope& scope, const Decode& job);

}  // namespace indwell::llm::resident
