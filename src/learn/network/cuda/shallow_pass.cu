// The on-chip pass for one hidden layer and one output: the usual regression or binary classifier.
//
// A warp takes 16 or 32 hidden units of 32 rows, forward and back, and their activations never leave its
// registers. It meets others once, to add up the rows' partial outputs: through a mailbox if they are in
// other slices, else at a barrier. Every warp then scores its rows itself, which is quicker than being told
// the result.
#include "core/cuda/tile.cuh"
#include "learn/network/cuda/on_chip.cuh"

namespace indwell::network::resident {
namespace {

using gpu::Along;
using gpu::lane;
using gpu::member;
using gpu::quad;
using gpu::Shared;

constexpr int warp_rows = ShallowShape::warp_rows;
constexpr int output_pitch = width_multiple;

template <int WarpUnits>
class ShallowPass : Block {
  /// A thread has every eighth unit from `quad`, of eight rows.
  static constexpr int units = WarpUnits / 8;
  using Hidden = float[units][8];
  /// The row of `member`'s `index`th value. Lane `8 * member + index` scores it.
  __device__ static int row_of(int member, int index) { return index / 2 * 8 + 2 * member + index % 2; }

 public:
  struct Control {
    /// By turn, so that a slice that is one turn ahead counts in the other; and by row group.
    gpu::Mailbox mailboxes[2][Workers::warps];

    __device__ void open() {
      if (thread() < 2 * Workers::warps) mailboxes[thread() % 2][thread() / 2].open();
    }
  };

  __device__ ShallowPass(const Block& block, Control& control) : Block(block), control_(control) {}

  __device__ __forceinline__ void take(Chunk::Marks marks, int stage, int turn, EpochSums& sums) const {
    const bool sliced = plan.slices > 1;
    if (row_group_ >= plan.planes) {
      if (!sliced) Workers::sync();
      return;
    }
    const int all_groups = plan.slices * shape_.unit_groups;
    gpu::Mailbox& mailbox = control_.mailboxes[turn & 1][row_group_];
    const Shared inbox =
        memory + shape_.inbox + ((turn & 1) * plan.planes + row_group_) * all_groups * warp_rows;
    if (sliced && unit_group_ == 0 && lane() == 0) mailbox.expect(all_groups * warp_rows);

    // 1. The hidden layer, and this warp's part of the outputs.
    const Shared features = memory + stage + plan.features + row_group_ * warp_rows * plan.feature_pitch;
    const Shared weights = memory + shape_.output.weights + unit_ * output_pitch;
    float output_weights[units];
#pragma unroll
    for (int unit = 0; unit < units; ++unit)
      output_weights[unit] = (weights + 8 * unit * output_pitch).load();
    const int row = row_group_ * warp_rows + row_of(lane() / 8, lane() % 8);
    const float target = (memory + stage + plan.targets + row).load();
    const float weight = (memory + stage + plan.row_weights + row).load();
    float output = (memory + shape_.output.biases).load();
    Hidden values;
    Hidden slopes;
    forward(features, values, slopes);
    const float4 partial = partial_outputs(values, output_weights);
    const Shared slot =
        inbox + (slice * shape_.unit_groups + unit_group_) * warp_rows + 8 * member() + (quad() & 4);
    if (sliced) {
#pragma unroll
      for (int first = 0; first < OnChipPlan::most_slices; first += 4) {
        if (first + quad() % 4 < plan.slices) mailbox.send(first + quad() % 4, slot, partial);
      }
    } else if (quad() % 4 == 0) {
      slot.store(partial);
    }

    // 2. Each lane scores a row.
    sliced ? mailbox.wait(turn >> 1) : Workers::sync();
    output += sum_inbox(inbox + lane(), all_groups);
    EpochSums counted = sums;
    OutputRow{&output, 1, 1}.score(run, marks.training, &target, weight, counted);
    if (slice == 0 && unit_group_ == 0) sums = counted;

    // 3. The gradients.
    if (marks.training) backward(features, output, output_weights, values, slopes, marks.starts_batch);
  }

 private:
  __device__ __forceinline__ void forward(Shared features, Hidden& values, Hidden& slopes) const {
    const LayerImage& layer = shape_.hidden;
    const Shared bias = memory + layer.biases + unit_;
    float biases[units];
#pragma unroll
    for (int unit = 0; unit < units; ++unit) biases[unit] = (bias + 8 * unit).load();
    gpu::Tile<WarpUnits, warp_rows, Along::edge, Along::depth> tile;
    tile.template add_product<2>({memory + layer.weights + unit_group_ * WarpUnits, layer.pitch},
                                 {features, plan.feature_pitch}, layer.inputs);
    with_activator(run.activation, [&](auto activate) {
      tile.for_each_quartet([&](int down, int across, float4 z) {
        const int unit = down / 8, i = across / 4;
        z += {biases[unit], biases[unit], biases[unit + 1], biases[unit + 1]};
        const auto keep = [&](Hidden& kept, float4 quartet) {
          kept[unit][i] = quartet.x;
          kept[unit][i + 1] = quartet.y;
          kept[unit + 1][i] = quartet.z;
          kept[unit + 1][i + 1] = quartet.w;
        };
        const Activated<float4> result = activate(z);
        keep(values, result.value);
        keep(slopes, result.slope);
      });
    });
  }

  /// Sums over the warp's units. The first four quads get their members' first four rows, the others the
  /// rest.
  __device__ __forceinline__ static float4 partial_outputs(const Hidden& values,
                                                           const float (&weights)[units]) {
    float mine[8] = {};
#pragma unroll
    for (int i = 0; i < 8 * units; ++i) mine[i % 8] += values[i / 8][i % 8] * weights[i / 8];
    float sums[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sums[i] = gpu::sum_and_share_out(mine[i], mine[i + 4], 16);
      sums[i] += gpu::from_partner(sums[i], 8);
      sums[i] += gpu::from_partner(sums[i], 4);
    }
    return {sums[0], sums[1], sums[2], sums[3]};
  }

  __device__ __forceinline__ static float sum_inbox(Shared first, int count) {
    constexpr int in_flight = 16;
    float sum = 0;
#pragma unroll 1
    for (; count > 0; count -= in_flight, first += in_flight * warp_rows) {
      float terms[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (i < count) terms[i] = (first + i * warp_rows).load();
      }
#pragma unroll
      for (int i = 0; i < in_flight / 4; ++i)
        sum += (terms[4 * i] + terms[4 * i + 1]) + (terms[4 * i + 2] + terms[4 * i + 3]);
    }
    return sum;
  }

  /// Adds this warp's gradients to its row group's plane. `deltas` comes in as the slopes.
  __device__ __forceinline__ void backward(Shared features, float scored_delta,
                                           const float (&output_weights)[units], const Hidden& values,
                                           Hidden& deltas, bool first_chunk) const {
    const Shared plane = memory + plan.gradients + row_group_ * run.image_size;
    const LayerImage& layer = shape_.hidden;

    // The output's weights and bias, and the hidden biases.
    float weight_sums[units] = {};
    float bias_sums[units] = {};
    float output_sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float output_delta = __shfl_sync(gpu::whole_warp, scored_delta, 8 * member() + i);
      output_sum += output_delta;
#pragma unroll
      for (int unit = 0; unit < units; ++unit) {
        weight_sums[unit] += values[unit][i] * output_delta;
        deltas[unit][i] *= output_weights[unit] * output_delta;
        bias_sums[unit] += deltas[unit][i];
      }
    }
#pragma unroll
    for (int pair = 0; pair < units; pair += 2) {
      const float sum =
          gpu::sum_and_share_out(gpu::sum_and_share_out(weight_sums[pair], weight_sums[pair + 1], 1),
                                 gpu::sum_and_share_out(bias_sums[pair], bias_sums[pair + 1], 1), 2);
      const int unit = unit_ + 8 * (pair + member() % 2);
      (plane + (member() < 2 ? shape_.output.weights + unit * output_pitch : layer.biases + unit))
          .add(sum, first_chunk);
    }
    output_sum = gpu::sum_lanes(output_sum, 4);
    if (unit_group_ == 0 && lane() == 0) (plane + shape_.output.biases).add(output_sum, first_chunk);
    add_weight_gradients(features, deltas, plane, first_chunk);
  }

  /// Sixteen inputs at a time. The deltas lie in the registers just as a product's left side must.
  __device__ __forceinline__ void add_weight_gradients(Shared features, const Hidden& deltas, Shared plane,
                                                       bool first_chunk) const {
    constexpr int down = units / 2;
    gpu::Strip strips[down][4];
#pragma unroll
    for (int i = 0; i < 4 * down; ++i) {
      const int unit = i / 4 * 2, row = i % 4 * 2;
      strips[i / 4][i % 4] = gpu::Strip(
          {deltas[unit][row], deltas[unit + 1][row], deltas[unit][row + 1], deltas[unit + 1][row + 1]});
    }
    const LayerImage& layer = shape_.hidden;
    Shared place = plane + layer.weights + 2 * member() * layer.pitch + unit_;
#pragma unroll 1
    for (int input = 0; input < layer.inputs; input += 16, place += 16 * layer.pitch) {
      gpu::Fragment sums[down];
      gpu::Fragment corrections[down];
      const auto for_each_sum = [&](auto visit) {
#pragma unroll
        for (int n = 0; n < 2; ++n) {
          if (input + 8 * n >= layer.inputs) break;
#pragma unroll
          for (int i = 0; i < 4 * down; ++i) {
            visit(place + (8 * n + i % 2) * layer.pitch + i / 2 * 8, sums[i / 4].at[n][i % 4],
                  corrections[i / 4].at[n][i % 4]);
          }
        }
      };
      gpu::StripReader<Along::edge, true, false> inputs({features + input, plan.feature_pitch});
#pragma unroll
      for (int k = 0; k < 4; ++k, inputs.advance()) {
        const gpu::Strip strip(inputs.read(0));
#pragma unroll
        for (int m = 0; m < down; ++m) gpu::multiply_add(sums[m], corrections[m], strips[m][k], strip);
      }
      if (!first_chunk)
        for_each_sum([](Shared at, float& /*sum*/, float& correction) { correction += at.load(); });
      for_each_sum([](Shared at, float sum, float correction) { at.store(sum + correction); });
    }
  }

  Control& control_;
  const ShallowShape& shape_ = plan.shallow;
  int row_group_ = warp() / shape_.unit_groups, unit_group_ = warp() % shape_.unit_groups;
  int unit_ = unit_group_ * WarpUnits + quad();  ///< this thread's first, in the slice
};

}  // namespace

OnChipKernel shallow_kernel(int warp_units) {
  return warp_units == 16 ? train_on_chip<ShallowPass<16>> : train_on_chip<ShallowPass<32>>;
}

}  // namespace indwell::network::resident
