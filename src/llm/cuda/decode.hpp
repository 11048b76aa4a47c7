// What the host tells the decode kernel, and what it hears back.
#pragma once

#include "llm/cuda/model.hpp"

namespace indwell::llm::resident {

/// The warps of a block that run the model. One more is their courier and, with a ring, one fetches the
/// weights.
inline constexpr int worker_warps = 16, worker_threads = 32 * worker_warps;
inline constexpr int most_splits = 8;

inline constexpr int bin_bits = 10, bins = 1 << bin_bits;
/// The sampler takes one, and up to five more for each of top-k, top-p and the draw.
inline constexpr int most_draw_rounds = 16;

/// A warp's task is a pair of rows, or one row where the product adds to the residual.
INDWELL_PORTABLE constexpr int task_rows(int stage) { return stage == output || stage == down ? 1 : 2; }
/// How many units of each of its rows a warp takes at once.
INDWELL_PORTABLE constexpr int stride_units(int rows) { return 192 / rows; }

/// How a block's tasks of one stage are cut into chunks of the ring.
struct Chunking {
  int tasks = 1;
  unsigned reciprocal = 0;  ///< 2^31 / tasks, rounded up

  [[nodiscard]] INDWELL_PORTABLE int chunk_of(int task) const {
    return static_cast<int>(std::uint64_t{2U * task} * reciprocal >> 32);
  }
};

/// What every block has in shared memory before its vectors.
inline constexpr int board_floats = 768;

/// How the blocks share the model.
struct Plan {
  /// Where a chunk goes in shared memory, in floats.
  [[nodiscard]] INDWELL_PORTABLE int slot_of(unsigned chunk) const {
    return ring + static_cast<int>(chunk & (slots - 1)) * slot_floats;
  }

  int blocks = 0;
  int token_bits = 0;  ///< enough to count the vocabulary
  /// Where each starts in shared memory, in floats.
  int unnormed = 0, local_bins = 0, residuals = 0, ring = 0;
  int shared_bytes = 0;
  int slots = 0;  ///< of the ring: a power of two, or 0 if there is none
  int slot_floats = 0;
  Chunking chunkings[stage_count] = {};
  int window = 0;             ///< chunks that a block has under way
  float cached_fraction = 1;  ///< of the weights, kept in the L2 cache
  int delays[8] = {}, piece = 0, paces[2] = {}, slack = 0;
};

/// The blends of one head's splits.
struct alignas(128) HeadMail {
  unsigned sums[most_splits][most_head_size];
  unsigned totals[most_splits][2];  ///< the top score and the weight
};

/// A mass above a count.
using Tally = unsigned long long;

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
  unsigned cycles[2 * operation_count];  ///< of the grid's first thread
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
};

/// Throws if the model's vectors do not fit in a block.
Plan plan_for(const Model& model, gpu::Limits limits);
/// How many blocks share a head at this position: a power of two.
int splits_at(int position, const Model& model, const Plan& plan);

/// Returns the size of the mail, and points `mail` into `memory`.
std::size_t lay_out_mail(const Model& model, const Plan& plan, std::byte* memory, Mail& mail);

/// What the kernel has in static shared memory, at most.
inline constexpr int static_bytes = 128;

void launch(const gpu::Scope& scope, const Decode& job);

}  // namespace indwell::llm::resident
