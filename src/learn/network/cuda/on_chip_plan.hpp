// How a network is spread over the blocks of the on-chip kernel.
//
// The grid is `teams` of `slices` blocks. The slices of a team (see `Image`) form a cluster, and exchange
// only their outputs. The first `replicas` teams share out a batch's rows; then all teams share out the
// update, adding up the replicas' gradients through the L2 cache. A few replicas may be a cluster instead,
// and send each other gradients and parameters directly.
#pragma once

#include <vector>

#include "core/cuda/runtime.hpp"
#include "learn/network/cuda/image.hpp"
#include "learn/network/cuda/run.hpp"

namespace indwell::network::resident {

/// How replicas add up their gradients. Only the deep pass has clusters of replicas.
enum class Exchange : std::uint8_t { none, cluster, l2 };

/// For the shallow pass, where a warp takes `warp_units` hidden units of `warp_rows` rows.
struct ShallowShape {
  static constexpr int warp_rows = 32, inbox_multiple = 16;

  int warp_units = 0;   ///< 16 or 32
  int unit_groups = 0;  ///< in one slice; 0 if the plan is for the deep pass
  LayerImage hidden, output;
  /// Each row group has a mailbox and an inbox for even turns and for odd, so that a slice that is one turn
  /// ahead disturbs nothing. An inbox holds partial outputs by unit group (of all slices, padded with zeros)
  /// and row.
  int inboxes = 0, inbox_groups = 0;
};

/// A tile of one of the deep pass's products. The host lists them, so that a warp spends no time finding its
/// operands.
struct alignas(16) Task {
  static constexpr int side = 16, tall = 32;

  int a = 0, a_pitch = 0, b = 0, b_pitch = 0;
  int result = 0, result_pitch = 0, depth = 0;
  int staged = 0;  ///< 1 if `a` is in the features, and so moves with the stage
  int biases = 0;  ///< or their gradients; -1 if the tile has nothing to do with them
  int slopes = 0;  ///< -1 for the last layer
  /// A tile is `side` square, or only 8 long at the matrix's edge; or it is `tall`, and for gradients as
  /// wide.
  int rows = 0, cols = 0;
};

struct DeepShape {
  static constexpr int most_layers = 16;

  int layers = 0;
  /// Where each phase's tasks end: a forward phase a layer, a backward one for all but the first, gradients.
  int phase_ends[2 * most_layers] = {};
  const Task* global_tasks = nullptr;
  int tasks = 0;
  int activations = 0;  ///< each layer's values and then its deltas; the last has one buffer for both
  int outputs = 0, output_pitch = 0;
  /// The last layer has few tiles, so up to four warps share out its depth. Each part has a buffer, one after
  /// another, and all but the first take their biases from `zeros`.
  int output_parts = 1, zeros = 0;
  int row_lane_bits = 0;  ///< two to this power lanes score each row
};

/// Places are offsets in the block's shared memory, in floats. The parameters lie at 0.
struct OnChipPlan {
  static constexpr int workers = 256, loaders = 128, largest_cluster = 16;
  /// Kept free for the kernel's static shared memory.
  static constexpr int reserved_bytes = 1024;

  /// A row of activations is 4 modulo 8 floats long, against bank conflicts.
  static constexpr int row_pitch(int width) { return width + 4; }

  int slices = 1, replicas = 1, teams = 1;
  Exchange exchange = Exchange::none;
  int rows = 0;  ///< of a chunk, in one replica
  ShallowShape shallow;
  DeepShape deep;

  /// Two stages, `stage_size` apart, each with a chunk's features, targets and weights.
  int features = 0, feature_pitch = 0, targets = 0, row_weights = 0, stage_size = 0;
  int sources = 0;  ///< the data's row for each of the chunk's, and room for the loaders to read ahead
  bool vector_copies = false;

  /// Warps that work on different rows have an image of gradients each, a plane. With no planes, they write
  /// straight to `replica_gradients`.
  int planes = 1, gradients = 0;
  float* replica_gradients = nullptr;

  /// A team updates `share` of the parameters, and holds their moments. It first adds the replicas' gradients
  /// up into `parts` sums, which gives all its threads something to load. In a cluster, each replica sends a
  /// part.
  int share = 0, parts = 0, part_sums = 0;
  int first_moments = 0, second_moments = 0;

  int mailboxes = 0, mailbox_count = 0;
  int shared_floats = 0;
  double step_cycles = 0;  ///< an estimate

  [[nodiscard]] INDWELL_PORTABLE int cluster() const {
    return exchange == Exchange::cluster ? replicas : slices;
  }
  [[nodiscard]] bool is_shallow() const { return shallow.unit_groups > 0; }
  /// For `Image`.
  [[nodiscard]] int slice_width() const { return shallow.unit_groups * shallow.warp_units; }
  [[nodiscard]] gpu::Launch launch() const {
    return {.blocks = slices * teams,
            .threads = workers + loaders,
            .shared_bytes = shared_floats * 4,
            .cluster = cluster(),
            .cooperative = exchange == Exchange::l2};
  }
};

/// A quick search leaves out plans that cannot be the fastest.
enum class Search : bool { quick, whole };

/// The ways to fit the job on chip, within `limits`. There may be none.
std::vector<OnChipPlan> on_chip_plans(const Architecture& architecture, const Run& run, gpu::Limits limits,
                                      Search search);

using OnChipKernel = void (*)(Run, OnChipPlan);
OnChipKernel shallow_kernel(int warp_units, Exchange exchange);
OnChipKernel deep_kernel(Exchange exchange);
inline OnChipKernel kernel_for(const OnChipPlan& plan) {
  return plan.is_shallow() ? shallow_kernel(plan.shallow.warp_units, plan.exchange)
                           : deep_kernel(plan.exchange);
}

}  // namespace indwell::network::resident
