// The kernels of the general path that are not products. Where the run stands, they keep in `Run::end`.
#pragma once

#include "core/cuda/runtime.hpp"
#include "learn/network/cuda/run.hpp"

namespace indwell::network::resident {

class LayeredSteps {
 public:
  /// A chunk's rows, gathered; and what else the kernels pass on.
  struct Buffers {
    float *features = nullptr, *targets = nullptr, *weights = nullptr;
    int feature_pitch = 0;
    float* gradients = nullptr;    ///< an image
    Chunk* chunk = nullptr;        ///< the one that is gathered; scoring makes it the last
    int* epochs_before = nullptr;  ///< this launch
    /// Each warp of the largest grid adds to its own, so that the order of the additions is fixed.
    EpochSums* warp_sums = nullptr;
    int most_blocks = 0;
  };

  LayeredSteps(gpu::Scope& scope, const Run& run, int rows, int feature_pitch);

  [[nodiscard]] const Buffers& buffers() const { return buffers_; }

  /// Starts a launch.
  void resume(const gpu::Scope& scope) const;
  /// Moves on to the next chunk, and fetches its rows if they are `fresh`.
  void gather(const gpu::Scope& scope, bool fresh) const;
  /// Adds up the loss, and in training turns the last layer's values into its deltas.
  void score(const gpu::Scope& scope, float* values, int rows, int pitch) const;
  void update(const gpu::Scope& scope) const;
  void close_epoch(const gpu::Scope& scope) const;

 private:
  [[nodiscard]] gpu::Launch grid_for(std::int64_t work) const;

  const Run& run_;
  int most_rows_;
  Buffers buffers_;
};

}  // namespace indwell::network::resident
