// How the blocks of the decode kernel share a model, and their shared memory.
#pragma once

#include "llm/cuda/model.hpp"

namespace indwell::llm::resident {

/// The warps of a block that run the model. One more is their courier and, with a ring, one fetches the
/// weights.
inline constexpr int worker_warps = 16, worker_threads = 32 * worker_warps;
/// How many blocks may share a head.
inline constexpr int most_splits = 8;

/// Of each of the sampler's histograms.
inline constexpr int bin_bits = 10, bins = 1 << bin_bits;

/// A warp's task is a pair of rows, or one row where the product adds to the residual.
INDWELL_PORTABLE constexpr int task_rows(int stage) { return stage == output || stage == down ? 1 : 2; }
/// How many units of each of its rows a warp takes at once.
INDWELL_PORTABLE constexpr int stride_units(int rows) { return 192 / rows; }

/// How a block's tasks of one stage are cut into chunks of the ring.
struct Chunking {
  static constexpr int most_tasks = 64;

  int tasks = 1;
  unsigned reciprocal = 0;  ///< 2^31 / tasks, rounded up

  [[nodiscard]] INDWELL_PORTABLE int chunk_of(int task) const {
    return static_cast<int>(std::uint64_t{2U * task} * reciprocal >> 32);
  }
};

/// What every block has in shared memory before its vectors, and what a ring adds before that.
inline constexpr int board_floats = 512, ring_state_floats = 288;

/// How the blocks share the model.
struct Plan {
  /// Where a chunk goes, in floats from the board.
  [[nodiscard]] INDWELL_PORTABLE int slot_of(unsigned chunk) const {
    return ring + static_cast<int>(chunk & (slots - 1)) * slot_floats;
  }

  int blocks = 0;
  int token_bits = 0;  ///< enough to count the vocabulary
  /// Where each starts, in floats from the board.
  int unnormed = 0, local_bins = 0, residuals = 0, ring = 0;
  int shared_bytes = 0;
  int slots = 0;  ///< of the ring: a power of two, or 0 if there is none
  int slot_floats = 0;
  Chunking chunkings[stage_count] = {}, page_chunking = {};
  float cached_fraction = 1;  ///< of the classifier, kept in the L2 cache
};

/// Throws if the model's vectors do not fit in a block.
Plan plan_for(const Model& model, gpu::Limits limits);
/// How many blocks share a head at this position: a power of two.
int splits_at(int position, const Model& model, const Plan& plan);

}  // namespace indwell::llm::resident
