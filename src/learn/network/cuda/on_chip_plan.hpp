// How a network is spread over the blocks of the on-chip kernel.
//
// The grid is `replicas` copies of `slices` blocks. Replicas share out a batch's rows, and add up their
// gradients through the L2 cache. The slices of one replica (see `Image`) form a cluster, and exchange only
// their outputs.
#pragma once

#include <array>
#include <vector>

#include "core/cuda/divisor.hpp"
#include "core/cuda/runtime.hpp"
#include "learn/network/cuda/image.hpp"
#include "learn/network/cuda/run.hpp"

namespace indwell::network::resident {

struct OnChipLayer : LayerImage {
  /// Where a chunk's outputs lie; and their slopes, which the backward pass turns into deltas.
  int values = 0, deltas = 0;
  gpu::Divisor input_tiles, output_tiles;
};

/// Places are offsets in the block's shared memory, in floats. The parameters lie at 0.
struct OnChipPlan {
  static constexpr int workers = 512, loaders = 128;
  static constexpr int tile = 16;
  static constexpr int most_layers = 16, most_rows = 256, most_slices = 16;
  /// Kept free for the kernel's static shared memory.
  static constexpr int reserved_bytes = 2048;

  /// A row of activations is 4 modulo 8 floats long, against bank conflicts.
  INDWELL_PORTABLE static constexpr int row_pitch(int width) { return width + 4; }

  int slices = 1, replicas = 1;
  int rows = 0;  ///< of a chunk, in one replica
  int layer_count = 0;
  std::array<OnChipLayer, most_layers> layers;

  /// Two stages, `stage_size` apart, each with a chunk's features, targets and weights.
  int features = 0, targets = 0, row_weights = 0, stage_size = 0;
  gpu::Divisor copies_per_row, target_cols;
  bool vector_copies = false;

  /// Each slice scores `owned_rows` of the rows, from the partial outputs that arrive in its inbox.
  gpu::Divisor owned_rows;
  int inbox = 0;
  int row_lanes = 1;

  /// When the weight gradients have too few tiles for the warps, the rows are cut into `planes` parts, each
  /// with its own image of gradients. With no planes, tiles go straight to `replica_gradients`.
  int planes = 1, plane_rows = 0, gradients = 0;
  float* replica_gradients = nullptr;

  /// A replica updates `share` of its slice's parameters, and holds their moments. `sum_lanes` lanes add up
  /// each gradient.
  int share = 0, sum_lanes = 1;
  int first_moments = 0, second_moments = 0;

  int shared_floats = 0;
  double step_cycles = 0;  ///< an estimate

  [[nodiscard]] gpu::Launch launch() const {
    return {.blocks = slices * replicas,
            .threads = workers + loaders,
            .shared_bytes = shared_floats * 4,
            .cluster = slices,
            .cooperative = replicas > 1};
  }
};

/// The ways to fit the job on chip, within `limits`. There may be none.
std::vector<OnChipPlan> on_chip_plans(const Architecture& architecture, const Run& run, gpu::Limits limits);

/// Whether the card can run all of the plan's blocks at once.
bool can_launch(const gpu::Scope& scope, const OnChipPlan& plan);
void launch_on_chip(const gpu::Scope& scope, const Run& run, const OnChipPlan& plan);

}  // namespace indwell::network::resident
