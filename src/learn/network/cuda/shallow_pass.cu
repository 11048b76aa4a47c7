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
  __device__ explicit ShallowPass(const Block& block) : Block(block) {}

  __device__ void resume() const {}

  __device__ __forceinline__ void take(Chunk::Marks marks, int stage, int turn, EpochSums& sums) const {
    const bool sliced = plan.slices > 1;
    // Without slices, idle warps come along as far as the barrier.
    if (sliced && !has_rows_) return;
    const gpu::Mailbox mailbox{mailbox_ + (turn & 1) * gpu::Mailbox::floats};
    const int inbox = (turn & 1) * shape_.inbox_groups * warp_rows;

    // 1. The hidden layer, and this warp's part of the outputs.
    const Shared features = features_ + stage;
    float output_weights[units];
#pragma unroll
    for (int unit = 0; unit < units; ++unit)
      output_weights[unit] = (output_weights_ + 8 * unit * output_pitch).load();
    const float target = (scored_row_ + stage + plan.targets).load();
    const float weight = (scored_row_ + stage + plan.row_weights).load();
    float output = (memory + shape_.output.biases).load();
    Hidden values;
    Hidden slopes;
    forward(features, values, slopes);
    const float4 partial = partial_outputs(values, output_weights);
    if (sliced) [[likely]] {
      send(partial, slot_ + inbox, mailbox);
      mailbox.wait(turn >> 1);
    } else {
      if (has_rows_ && quad() % 4 == 0) (slot_ + inbox).store(partial);
      Workers::sync();
      if (!has_rows_) return;
    }

    // 2. Each lane scores a row. The usual loss has a copy without the others' branches.
    output += sum_inbox(arrivals_ + inbox);
    EpochSums counted = sums;
    const auto score = [&](Loss loss) {
      OutputRow{&output, 1, 1}.score(run, loss, marks.training, &target, weight, counted);
    };
    if (run.loss == Loss::squared_error) [[likely]] {
      score(Loss::squared_error);
    } else {
      score(run.loss);
    }
    if (slice == 0 && unit_group_ == 0) sums = counted;

    // 3. The gradients.
    if (marks.training) backward(features, output, output_weights, values, slopes, marks.starts_batch);
  }

 private:
  __device__ __forceinline__ void forward(Shared features, Hidden& values, Hidden& slopes) const {
    const LayerImage& layer = shape_.hidden;
    float biases[units];
#pragma unroll
    for (int unit = 0; unit < units; ++unit) biases[unit] = (biases_ + 8 * unit).load();
    gpu::Tile<WarpUnits, warp_rows, Along::edge, Along::depth> tile;
    tile.template add_product<WarpUnits == 16 ? 4 : 2>({weights_, layer.pitch},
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

  /// Puts partial outputs in every slice's inbox. Four quads hold the same ones, and take turns.
  __device__ __forceinline__ void send(float4 partial, Shared slot, gpu::Mailbox mailbox) const {
#pragma unroll
    for (int first = 0; first < OnChipPlan::largest_cluster; first += 4) {
      if (first + quad() % 4 < plan.slices) mailbox.send(first + quad() % 4, slot, partial);
    }
    if (unit_group_ == 0 && lane() == 0) mailbox.expect(plan.slices * shape_.unit_groups * warp_rows);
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

  [[nodiscard]] __device__ __forceinline__ float sum_inbox(Shared next) const {
    constexpr int in_flight = ShallowShape::inbox_multiple;
    float sum = 0;
    int left = shape_.inbox_groups;
#pragma unroll 1
    do {
      float terms[in_flight];
#pragma unroll
      for (int i = 0; i < in_flight; ++i) terms[i] = (next + i * warp_rows).load();
#pragma unroll
      for (int i = 0; i < in_flight; i += 2) sum += terms[i] + terms[i + 1];
      next += in_flight * warp_rows;
    } while ((left -= in_flight) > 0);
    return sum;
  }

  /// Adds this warp's gradients to its row group's plane. `deltas` comes in as the slopes.
  __device__ __forceinline__ void backward(Shared features, float scored_delta,
                                           const float (&output_weights)[units], const Hidden& values,
                                           Hidden& deltas, bool first_chunk) const {
    const auto add = [&](Shared place, float sum) { place.store(first_chunk ? sum : sum + place.load()); };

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
      add(unit_sum_ + 8 * pair * (member() < 2 ? output_pitch : 1), sum);
    }
    output_sum = gpu::sum_lanes(output_sum, 4);
    if (unit_group_ == 0 && lane() == 0) add(plane_ + shape_.output.biases, output_sum);
    add_weight_gradients(features, deltas, first_chunk);
  }

  /// The deltas lie in the registers just as a product's left side must.
  __device__ __forceinline__ void add_weight_gradients(Shared features, const Hidden& deltas,
                                                       bool first_chunk) const {
    constexpr int down = units / 2;
    gpu::Strip strips[down][4];
#pragma unroll
    for (int i = 0; i < 4 * down; ++i) {
      const int unit = i / 4 * 2, row = i % 4 * 2;
      strips[i / 4][i % 4] = gpu::Strip(
          {deltas[unit][row], deltas[unit + 1][row], deltas[unit][row + 1], deltas[unit + 1][row + 1]});
    }
    // Two fragments at a time keep the tensor cores busy.
    int input = 0;
#pragma unroll 1
    for (; down == 1 && input + 16 < shape_.hidden.inputs; input += 32)
      add_fragments<2>(strips, features, input, first_chunk);
#pragma unroll 1
    for (; input < shape_.hidden.inputs; input += 16) add_fragments<1>(strips, features, input, first_chunk);
  }

  template <int Across, int Down>
  __device__ __forceinline__ void add_fragments(const gpu::Strip (&strips)[Down][4], Shared features,
                                                int input, bool first_chunk) const {
    constexpr int count = Down * Across;
    gpu::Fragment sums[count];
    gpu::Fragment corrections[count];
    gpu::EdgeReader<1, 8> inputs({features + input, plan.feature_pitch});
#pragma unroll
    for (int k = 0; k < 4; ++k, inputs.advance()) {
#pragma unroll
      for (int n = 0; n < Across; ++n) {
        const gpu::Strip strip(inputs.read(n));
#pragma unroll
        for (int m = 0; m < Down; ++m)
          gpu::multiply_add(sums[n * Down + m], corrections[n * Down + m], strips[m][k], strip);
      }
    }

    const int pitch = shape_.hidden.pitch;
    const Shared first = weight_sums_ + input * pitch;
    const auto for_each_sum = [&](auto visit) {
#pragma unroll
      for (int n = 0; n < 2 * Across; ++n) {
        if (n + 1 == 2 * Across && input + 8 * n >= shape_.hidden.inputs) break;
#pragma unroll
        for (int i = 0; i < 4 * Down; ++i) {
          const int fragment = n / 2 * Down + i / 4;
          visit(first + (8 * n + i % 2) * pitch + i / 2 * 8, sums[fragment].at[n % 2][i % 4],
                corrections[fragment].at[n % 2][i % 4]);
        }
      }
    };
    if (!first_chunk)
      for_each_sum([](Shared at, float& /*sum*/, float& correction) { correction += at.load(); });
    for_each_sum([](Shared at, float sum, float correction) { at.store(sum + correction); });
  }

  const ShallowShape& shape_ = plan.shallow;
  bool has_rows_ = warp() < plan.planes * shape_.unit_groups;
  int row_group_ = has_rows_ ? warp() / shape_.unit_groups : 0, unit_group_ = warp() % shape_.unit_groups;
  int unit_ = unit_group_ * WarpUnits + quad();  ///< this thread's first, in the slice

  // This thread's places, for the first stage and turn.
  Shared features_ = (memory + plan.features + row_group_ * warp_rows * plan.feature_pitch).pinned();
  Shared scored_row_ = (memory + row_group_ * warp_rows + row_of(lane() / 8, lane() % 8)).pinned();
  Shared weights_ = (memory + shape_.hidden.weights + unit_group_ * WarpUnits).pinned();
  Shared biases_ = (memory + shape_.hidden.biases + unit_).pinned();
  Shared output_weights_ = (memory + shape_.output.weights + unit_ * output_pitch).pinned();
  Shared mailbox_ = (memory + plan.mailboxes + 2 * row_group_ * gpu::Mailbox::floats).pinned();
  Shared inbox_ = memory + shape_.inboxes + 2 * row_group_ * shape_.inbox_groups * warp_rows;
  Shared slot_ =
      (inbox_ + (slice * shape_.unit_groups + unit_group_) * warp_rows + 8 * member() + (quad() & 4))
          .pinned();
  Shared arrivals_ = (inbox_ + lane()).pinned();
  Shared plane_ = (memory + plan.gradients + row_group_ * run.image_size).pinned();
  Shared weight_sums_ =
      (plane_ + shape_.hidden.weights + 2 * member() * shape_.hidden.pitch + unit_).pinned();
  /// Two members of a quad keep its units' output-weight gradients, and two their bias gradients.
  Shared unit_sum_ = (member() < 2 ? plane_ + shape_.output.weights + (unit_ + 8 * member()) * output_pitch
                                   : plane_ + shape_.hidden.biases + unit_ + 8 * (member() - 2))
                         .pinned();
};

template <int WarpUnits>
OnChipKernel kernel_with(Exchange exchange) {
  using Pass = ShallowPass<WarpUnits>;
  return exchange == Exchange::none ? train_on_chip<Pass, Exchange::none> : train_on_chip<Pass, Exchange::l2>;
}

}  // namespace

OnChipKernel shallow_kernel(int warp_units, Exchange exchange) {
  return warp_units == 16 ? kernel_with<16>(exchange) : kernel_with<32>(exchange);
}

}  // namespace indwell::network::resident
