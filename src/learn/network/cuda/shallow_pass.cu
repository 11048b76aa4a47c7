// The on-chip pass for one hidden layer and one output: the usual regression or binary classifier.
//
// A warp takes 16 hidden units of 32 rows, forward and back, and their activations never leave its registers.
// It meets others once, to add up the rows' partial outputs: through a mailbox if they are in other slices,
// else at a barrier. Every warp then scores its rows itself, which is quicker than being told the result.
#include "core/cuda/tile.cuh"
#include "learn/network/cuda/on_chip.cuh"

namespace indwell::network::resident {
namespace {

using gpu::Along;
using gpu::lane;
using gpu::member;
using gpu::quad;
using gpu::Shared;

constexpr int warp_units = ShallowShape::warp_units, warp_rows = ShallowShape::warp_rows;

class ShallowPass : Block {
  /// A thread has two units (`quad` and `quad + 8`) of eight rows.
  using Hidden = float[2][8];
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
    const Shared weights = memory + shape_.output.weights + unit_ * shape_.output.pitch;
    const float output_weights[] = {weights.load(), (weights + 8 * shape_.output.pitch).load()};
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
    const int row = row_group_ * warp_rows + row_of(lane() / 8, lane() % 8);
    const float target = (memory + stage + plan.targets + row).load();
    const float weight = (memory + stage + plan.row_weights + row).load();
    float output = (memory + shape_.output.biases).load();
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
    const float biases[] = {bias.load(), (bias + 8).load()};
    gpu::Tile<warp_units, warp_rows, Along::edge, Along::depth> tile;
    tile.add_product<2>({memory + layer.weights + unit_group_ * warp_units, layer.pitch},
                        {features, plan.feature_pitch}, layer.inputs);
    with_activation(run.activation, [&](auto kind) {
      tile.for_each_pair([&](int unit, int row, float2 z) {
        const bool real = slice * layer.outputs + unit_ + unit < layer.units;
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const Activated<float> result = activate_unit(kind, (j == 0 ? z.x : z.y) + biases[unit / 8], real);
          values[unit / 8][row / 4 + j] = result.value;
          slopes[unit / 8][row / 4 + j] = result.slope;
        }
      });
    });
  }

  /// Sums over the warp's units. The first four quads get their members' first four rows, the others the
  /// rest.
  __device__ __forceinline__ static float4 partial_outputs(const Hidden& values, const float (&weights)[2]) {
    const auto mine = [&](int i) { return values[0][i] * weights[0] + values[1][i] * weights[1]; };
    const bool upper = quad() >= 4;
    float sums[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sums[i] = (upper ? mine(i + 4) : mine(i)) + gpu::from_partner(upper ? mine(i) : mine(i + 4), 16);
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
                                           const float (&output_weights)[2], const Hidden& values,
                                           Hidden& deltas, bool first_chunk) const {
    const Shared plane = memory + plan.gradients + row_group_ * run.image_size;
    const LayerImage& layer = shape_.hidden;

    // The output's weights and bias, and the hidden biases.
    float weight_sums[2] = {};
    float bias_sums[2] = {};
    float output_sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float output_delta = __shfl_sync(gpu::whole_warp, scored_delta, 8 * member() + i);
      output_sum += output_delta;
#pragma unroll
      for (int unit = 0; unit < 2; ++unit) {
        weight_sums[unit] += values[unit][i] * output_delta;
        deltas[unit][i] *= output_weights[unit] * output_delta;
        bias_sums[unit] += deltas[unit][i];
      }
    }
    // Each member ends up with one of the quad's four sums.
    const auto exchange = [](float low, float high, int distance) {
      const bool upper = (member() & distance) != 0;
      return (upper ? high : low) + gpu::from_partner(upper ? low : high, distance);
    };
    const float sum =
        exchange(exchange(weight_sums[0], weight_sums[1], 1), exchange(bias_sums[0], bias_sums[1], 1), 2);
    const int unit = unit_ + member() % 2 * 8;
    output_sum = gpu::sum_lanes(output_sum, 4);
    (plane + (member() < 2 ? shape_.output.weights + unit * shape_.output.pitch : layer.biases + unit))
        .add(sum, first_chunk);
    if (unit_group_ == 0 && lane() == 0) (plane + shape_.output.biases).add(output_sum, first_chunk);

    // The hidden weights, sixteen inputs at a time.
    gpu::Strip strips[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      strips[k] =
          gpu::Strip({deltas[0][2 * k], deltas[1][2 * k], deltas[0][2 * k + 1], deltas[1][2 * k + 1]});
    }
    Shared place = plane + layer.weights + 2 * member() * layer.pitch + unit_;
#pragma unroll 1
    for (int input = 0; input < layer.inputs; input += 16, place += 16 * layer.pitch) {
      gpu::StripReader<Along::edge, true, false> inputs({features + input, plan.feature_pitch});
      gpu::Fragment sums;
      gpu::Fragment corrections;
#pragma unroll
      for (const gpu::Strip& strip : strips) {
        gpu::multiply_add(sums, corrections, strip, gpu::Strip(inputs.read(0)));
        inputs.advance();
      }
      const auto for_each_sum = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          if (i >= 4 && input + 8 >= layer.inputs) break;
          visit(place + (i / 4 * 8 + i % 2) * layer.pitch + i % 4 / 2 * 8, sums.at[i / 4][i % 4],
                corrections.at[i / 4][i % 4]);
        }
      };
      if (!first_chunk)
        for_each_sum([](Shared at, float& /*sum*/, float& correction) { correction += at.load(); });
      for_each_sum([](Shared at, float main, float correction) { at.store(main + correction); });
    }
  }

  Control& control_;
  const ShallowShape& shape_ = plan.shallow;
  int row_group_ = warp() / shape_.unit_groups, unit_group_ = warp() % shape_.unit_groups;
  int unit_ = unit_group_ * warp_units + quad();  ///< this thread's first, in the slice
};

}  // namespace

OnChipKernel shallow_kernel() { return train_on_chip<ShallowPass>; }

}  // namespace indwell::network::resident
