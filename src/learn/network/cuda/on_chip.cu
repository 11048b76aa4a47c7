// Trains a network whose parameters stay in shared memory from the first step to the last.
//
// A block holds one slice's parameters, a chunk's activations, and the moments of the parameters that it
// updates (see `OnChipPlan`). Its workers take a chunk through each phase, in 16 x 16 tiles dealt out to the
// warps, with a barrier between phases. Its loaders fetch the next chunk meanwhile, and meet the workers once
// a chunk. Slices meet twice a chunk, through mailboxes; replicas twice a step, at a grid barrier.
#include <cuda/std/type_traits>

#include "core/cuda/cluster.cuh"
#include "core/cuda/tile.cuh"
#include "learn/network/cuda/on_chip_loader.cuh"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {
namespace {

using gpu::Along;
using gpu::as_float2;
using gpu::as_float4;
using gpu::load4;
using gpu::Operand;
using Plan = OnChipPlan;
using Workers = gpu::Team<1, Plan::workers>;

extern __shared__ __align__(16) float shared[];

struct Control {
  Ledger<Workers> ledger;
  Chunk chunks[2];
  gpu::Mailbox partial_outputs, deltas;
  int sources[Plan::most_rows];
};
static_assert(sizeof(Control) <= Plan::reserved_bytes);

/// Multiplies into a tile of 16 columns, or of 8 if no more are `left`, and hands it to `finish`.
template <Along OrderA, Along OrderB, class Finish>
__device__ __forceinline__ void multiply(Operand<OrderA> a, Operand<OrderB> b, int depth, int left,
                                         Finish finish) {
  const auto run = [&](auto tile) {
    tile.template add_product<2>(a, b, depth);
    finish(tile);
  };
  left > 8 ? run(gpu::Tile<16, 16>{}) : run(gpu::Tile<16, 8>{});
}

class Worker {
 public:
  __device__ Worker(const Run& run, const Plan& plan, Control& control, int slice, int replica)
      : run_(run), plan_(plan), control_(control), grid_(run.barrier), slice_(slice), replica_(replica) {}

  __device__ __forceinline__ void resume() {
    sums_ = control_.ledger.resume(run_);
    copy(in_slice(run_.parameters), shared, run_.image_size);
    const int moments = moment_count(run_.course.stepper.rule());
    if (moments > 0) copy(in_share(run_.first_moments), shared + plan_.first_moments, share_size());
    if (moments > 1) copy(in_share(run_.second_moments), shared + plan_.second_moments, share_size());
  }

  __device__ __forceinline__ void pause(const Chunk& last) {
    control_.ledger.pause(run_, sums_, last);
    if (plan_.replicas == 1) copy(shared, in_slice(run_.parameters), run_.image_size);
    const int moments = moment_count(run_.course.stepper.rule());
    if (moments > 0) copy(shared + plan_.first_moments, in_share(run_.first_moments), share_size());
    if (moments > 1) copy(shared + plan_.second_moments, in_share(run_.second_moments), share_size());
  }

  /// Works through the launch's `turn`th chunk. Returns whether the launch ends with it.
  __device__ __forceinline__ bool work(int turn) {
    const Chunk& chunk = control_.chunks[turn & 1];
    stage_ = (turn & 1) * plan_.stage_size;
    rows_ = replica_rows(plan_, chunk, replica_);
    const bool sliced = plan_.slices > 1;
    const int last = plan_.layer_count - 1;
    if (sliced && thread() == 0) {
      control_.partial_outputs.expect(plan_.slices * owned_rows() * run_.outputs);
      control_.deltas.expect(rows_ * run_.outputs);
    }

    for (int layer = 0; layer <= last; ++layer) {
      forward(layer);
      if (layer < last || !sliced) Workers::sync();
    }
    score(chunk.training, turn);
    if (chunk.training) {
      for (int layer = last; layer > 0; --layer) backward(layer);
      add_gradients(chunk.starts_batch);
      if (chunk.ends_batch) step(chunk.factors);
    }
    if (chunk.ends_epoch) {
      control_.ledger.end_epoch(run_, sums_, grid_);
      const Standing& standing = control_.ledger.standing;
      if (standing.new_best && replica_ == 0) copy(shared, in_slice(run_.best), run_.image_size);
      if (standing.status != Status::running) return true;
    }
    // In mid-batch, the gradients so far are in shared memory.
    return turn + 1 >= run_.chunk_budget && (chunk.ends_batch || !chunk.training);
  }

 private:
  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int warp() { return thread() / 32; }
  [[nodiscard]] __device__ int row_tiles() const { return (rows_ + Plan::tile - 1) / Plan::tile; }
  [[nodiscard]] __device__ int first_owned() const { return slice_ * plan_.owned_rows.value; }
  [[nodiscard]] __device__ int owned_rows() const {
    return max(min(rows_ - first_owned(), plan_.owned_rows.value), 0);
  }
  [[nodiscard]] __device__ int share_start() const { return replica_ * plan_.share; }
  [[nodiscard]] __device__ int share_size() const {
    return min(plan_.share, run_.trained_count - share_start());
  }
  __device__ float* in_slice(float* image) const { return image + slice_ * run_.image_size; }
  __device__ float* in_share(float* image) const { return in_slice(image) + share_start(); }
  [[nodiscard]] __device__ float* gradients_of(int replica) const {
    return plan_.replica_gradients + (slice_ * plan_.replicas + replica) * run_.image_size;
  }
  [[nodiscard]] __device__ const float* inputs_of(int layer) const {
    return shared + (layer == 0 ? stage_ + plan_.features : plan_.layers[layer - 1].values);
  }

  __device__ static void copy(const float* from, float* to, int count) {
#pragma unroll 1
    for (int i = 4 * thread(); i < count; i += 4 * Workers::threads) as_float4(to + i) = load4(from + i);
  }

  /// A hidden layer leaves its values and slopes. The last leaves its values, or sends each row's partial
  /// values to the slice that scores the row.
  __device__ __forceinline__ void forward(int index) {
    const OnChipLayer& layer = plan_.layers[index];
    const Operand<Along::depth> inputs{inputs_of(index), Plan::row_pitch(layer.inputs)};
    const Operand<Along::edge> weights{shared + layer.weights, layer.pitch};
    const int pitch = Plan::row_pitch(layer.outputs);
    const bool hidden = index + 1 < plan_.layer_count;
    for (int task = warp(); task < row_tiles() * layer.output_tiles.value; task += Workers::warps) {
      const auto place = layer.output_tiles.divide(task);
      const int row0 = place.quotient * Plan::tile, col0 = place.remainder * Plan::tile;
      multiply(inputs.from(row0, 0), weights.from(col0, 0), layer.inputs, layer.outputs - col0,
               [&](auto& tile) {
                 if (!hidden && plan_.slices > 1) return send_outputs(tile, row0, col0);
                 float* biases = shared + layer.biases + col0;
                 float* values = shared + layer.values + row0 * pitch + col0;
                 float* slopes = shared + layer.deltas + row0 * pitch + col0;
                 const int real = layer.units - slice_ * layer.outputs - col0;
                 tile.for_each_pair(
                     [&](int, int col, float2& z) { z = {z.x + biases[col], z.y + biases[col + 1]}; });
                 with_activation(hidden ? run_.activation : Activation::identity, [&](auto kind) {
                   tile.for_each_pair([&](int row, int col, float2 z) {
                     const Activated<float> left = activate_unit(kind, z.x, col < real);
                     const Activated<float> right = activate_unit(kind, z.y, col + 1 < real);
                     if (hidden) as_float2(slopes + row * pitch + col) = {left.slope, right.slope};
                     as_float2(values + row * pitch + col) = {left.value, right.value};
                   });
                 });
               });
    }
  }

  template <class Tile>
  __device__ __forceinline__ void send_outputs(Tile& tile, int row0, int col0) {
    tile.for_each_pair([&](int row, int col, float2 z) {
      if (row0 + row >= rows_ || col0 + col >= run_.outputs) return;
      const auto [owner, place] = plan_.owned_rows.divide(row0 + row);
      float* slot = shared + plan_.inbox + (first_owned() + place) * run_.outputs + col0 + col;
      control_.partial_outputs.send(owner, slot, z.x);
      if (col0 + col + 1 < run_.outputs) control_.partial_outputs.send(owner, slot + 1, z.y);
    });
  }

  /// Turns the last layer's values into its deltas, in every slice.
  __device__ __forceinline__ void score(bool training, int turn) {
    const OnChipLayer& layer = plan_.layers[plan_.layer_count - 1];
    const int pitch = Plan::row_pitch(layer.outputs);
    float* deltas = shared + layer.deltas;
    const bool sliced = plan_.slices > 1;
    // Rows that only fill the last tile must add nothing to the gradients.
    for (int i = rows_ * pitch + thread(); i < row_tiles() * Plan::tile * pitch; i += Workers::threads)
      deltas[i] = 0;

    const int lane_bits = __ffs(plan_.row_lanes) - 1;
    if ((warp() * 32) >> lane_bits < owned_rows()) {
      const int place = thread() >> lane_bits, row = first_owned() + place;
      const bool present = place < owned_rows();
      const OutputRow outputs{sliced ? shared + plan_.inbox + place * run_.outputs : deltas + row * pitch,
                              present ? run_.outputs : 0, plan_.row_lanes};
      if (sliced) {
        control_.partial_outputs.wait(turn);
        const int stride = plan_.owned_rows.value * run_.outputs;
        outputs.for_each([&](int col, float& z) {
          float sum = shared[layer.biases + col];
#pragma unroll
          for (int slice = 0; slice < Plan::most_slices; ++slice) {
            if (slice < plan_.slices) sum += (&z)[slice * stride];
          }
          z = sum;
        });
      }
      const float weight =
          present && run_.data.weights != nullptr ? shared[stage_ + plan_.row_weights + row] : 1;
      outputs.score(run_, training, shared + stage_ + plan_.targets + row * run_.data.target_cols, weight,
                    sums_);
      if (sliced) {
        outputs.for_each([&](int col, float delta) {
#pragma unroll 4
          for (int slice = 0; slice < plan_.slices; ++slice) {
            control_.deltas.send(slice, deltas + row * pitch + col, delta);
          }
        });
      }
    }
    if (sliced) control_.deltas.wait(turn);
    Workers::sync();
  }

  /// Turns the slopes of the layer below into its deltas.
  __device__ __forceinline__ void backward(int index) {
    const OnChipLayer& layer = plan_.layers[index];
    const Operand<Along::depth> deltas{shared + layer.deltas, Plan::row_pitch(layer.outputs)};
    const Operand<Along::depth> weights{shared + layer.weights, layer.pitch};
    const int pitch = Plan::row_pitch(layer.inputs);
    for (int task = warp(); task < row_tiles() * layer.input_tiles.value; task += Workers::warps) {
      const auto place = layer.input_tiles.divide(task);
      const int row0 = place.quotient * Plan::tile, col0 = place.remainder * Plan::tile;
      float* below = shared + plan_.layers[index - 1].deltas + row0 * pitch + col0;
      multiply(deltas.from(row0, 0), weights.from(col0, 0), layer.outputs, layer.inputs - col0,
               [&](auto& tile) {
                 tile.for_each_pair([&](int row, int col, float2& delta) {
                   const float2 slope = as_float2(below + row * pitch + col);
                   delta = {delta.x * slope.x, delta.y * slope.y};
                 });
                 tile.for_each_pair(
                     [&](int row, int col, float2 delta) { as_float2(below + row * pitch + col) = delta; });
               });
    }
    Workers::sync();
  }

  /// Adds the chunk's gradients, of all layers in one phase, to the batch's.
  __device__ __forceinline__ void add_gradients(bool first_chunk) {
    int task = warp();
    for (int index = 0; index < plan_.layer_count; ++index) {
      const OnChipLayer& layer = plan_.layers[index];
      const Operand<Along::edge> inputs{inputs_of(index), Plan::row_pitch(layer.inputs)};
      const Operand<Along::edge> deltas{shared + layer.deltas, Plan::row_pitch(layer.outputs)};
      const int tasks = max(plan_.planes, 1) * layer.input_tiles.value * layer.output_tiles.value;
      for (; task < tasks; task += Workers::warps) {
        const auto across = layer.output_tiles.divide(task);
        const auto down = layer.input_tiles.divide(across.quotient);
        const int plane = down.quotient, row0 = down.remainder * Plan::tile,
                  col0 = across.remainder * Plan::tile;
        const int first = plane * plan_.plane_rows;
        const int depth = min(round_up(rows_, 8) - first, plan_.plane_rows);
        float* image =
            plan_.planes > 0 ? shared + plan_.gradients + plane * run_.image_size : gradients_of(replica_);
        multiply(inputs.from(row0, first), deltas.from(col0, first), depth, layer.outputs - col0,
                 [&](auto& tile) {
                   float* weights = image + layer.weights + row0 * layer.pitch + col0;
                   tile.for_each_pair([&](int row, int col, float2 sum) {
                     if (row0 + row >= layer.inputs) return;
                     float2& total = as_float2(weights + row * layer.pitch + col);
                     total = first_chunk ? sum : float2{total.x + sum.x, total.y + sum.y};
                   });
                   if (row0 > 0) return;
                   float* biases = image + layer.biases + col0;
                   tile.for_each_column_sum(
                       [&](int col, float sum) { biases[col] = first_chunk ? sum : biases[col] + sum; });
                 });
      }
      task -= tasks;
    }
  }

  [[nodiscard]] __device__ __forceinline__ float4 sum_planes(int index) const {
    const float* gradients = shared + plan_.gradients + index;
    float4 sums = load4(gradients);
#pragma unroll 4
    for (int plane = 1; plane < plan_.planes; ++plane) sums += load4(gradients + plane * run_.image_size);
    return sums;
  }

  /// Neighbouring lanes take every `sum_lanes`th replica each. The whole warp calls it.
  [[nodiscard]] __device__ __forceinline__ float4 sum_replicas(int index, bool present) const {
    const int lanes = plan_.sum_lanes;
    float4 sums{};
    constexpr int in_flight = 8;
    for (int first = thread() & (lanes - 1); present && first < plan_.replicas; first += in_flight * lanes) {
      float4 parts[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (first + i * lanes < plan_.replicas) parts[i] = load4(gradients_of(first + i * lanes) + index);
      }
#pragma unroll
      for (const float4& part : parts) sums += part;
    }
    return gpu::sum_lanes(sums, lanes);
  }

  /// Adds up the batch's gradients, and moves the parameters.
  __device__ __forceinline__ void step(const StepFactors factors) {
    const bool replicated = plan_.replicas > 1;
    if (plan_.planes > 0) Workers::sync();
    if (replicated) {
      for (int i = 4 * thread(); plan_.planes > 0 && i < run_.trained_count; i += 4 * Workers::threads) {
        as_float4(gradients_of(replica_) + i) = sum_planes(i);
      }
      grid_.sync();
    }

    const int lane_bits = __ffs(plan_.sum_lanes) - 1;
    const float rate = control_.ledger.standing.rate;
    float penalty = 0;
    for (int base = warp() * 32; 4 * (base >> lane_bits) < share_size(); base += Workers::threads) {
      const int offset = 4 * ((base + thread() % 32) >> lane_bits), index = share_start() + offset;
      const bool present = offset < share_size();
      const float4 sums = replicated ? sum_replicas(index, present) : present ? sum_planes(index) : float4{};
      if (!present || (thread() & (plan_.sum_lanes - 1)) != 0) continue;
      float4 parameters = load4(shared + index);
      penalty += update4(run_, factors, rate, index, sums, parameters, shared + plan_.first_moments + offset,
                         shared + plan_.second_moments + offset);
      if (replicated) {
        as_float4(in_slice(run_.parameters) + index) = parameters;
      } else {
        as_float4(shared + index) = parameters;
      }
    }
    sums_.loss += penalty;

    if (replicated) {
      grid_.sync();
      for (int i = 4 * thread(); i < run_.trained_count; i += 4 * Workers::threads) {
        gpu::copy4_async(shared + i, in_slice(run_.parameters) + i);
      }
      gpu::commit_copies();
      gpu::await_copies();
    }
  }

  const Run& run_;
  const Plan& plan_;
  Control& control_;
  gpu::GridBarrier<Workers> grid_;
  EpochSums sums_;
  int slice_, replica_;
  int stage_ = 0, rows_ = 0;  ///< of the present chunk
};

__global__ void __launch_bounds__(Plan::workers + Plan::loaders, 1)
    train_on_chip(const __grid_constant__ Run run, const __grid_constant__ Plan plan) {
  __shared__ cuda::std::aligned_storage_t<sizeof(Control), alignof(Control)> storage;
  auto& control = reinterpret_cast<Control&>(storage);
  const int slice = static_cast<int>(blockIdx.x) % plan.slices;
  const int replica = static_cast<int>(blockIdx.x) / plan.slices;

  // Padding is zero, and stays so.
  for (int i = 4 * static_cast<int>(threadIdx.x); i < plan.shared_floats;
       i += 4 * static_cast<int>(blockDim.x)) {
    as_float4(shared + i) = {};
  }
  if (threadIdx.x == 0) {
    control.chunks[1] = run.start.last;
    control.partial_outputs.open();
    control.deltas.open();
  }
  __syncthreads();
  if (plan.slices > 1) gpu::sync_cluster();

  if (threadIdx.x >= Plan::workers) {
    const Loader loader{run, plan, replica, control.sources};
    int stage = 0;
    do {
      loader.load(control.chunks[stage ^ 1], control.chunks[stage], shared + stage * plan.stage_size);
      stage ^= 1;
    } while (!gpu::meet<Plan::workers + Plan::loaders>(false));
  } else {
    Worker worker(run, plan, control, slice, replica);
    worker.resume();
    int turn = 0;
    for (bool done = false; !gpu::meet<Plan::workers + Plan::loaders>(done); ++turn) done = worker.work(turn);
    worker.pause(control.chunks[(turn - 1) & 1]);
  }
  // No block leaves while floats are on their way to or from it.
  if (plan.slices > 1) gpu::sync_cluster();
}

}  // namespace

bool can_launch(const gpu::Scope& scope, const OnChipPlan& plan) {
  return scope.capacity(train_on_chip, plan.launch()) >= plan.launch().blocks;
}

void launch_on_chip(const gpu::Scope& scope, const Run& run, const OnChipPlan& plan) {
  scope.launch(train_on_chip, plan.launch(), run, plan);
}

}  // namespace indwell::network::resident
