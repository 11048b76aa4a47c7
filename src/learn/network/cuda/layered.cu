// Trains a network of any size in one cooperative launch.
//
// Everything lives in global memory, and mostly in the L2 cache. A chunk goes through one phase for each
// layer's product, with a grid barrier after each, and the phase's tiles are dealt out to the blocks. The
// block that sums a tile of weight gradients also updates those weights.
#include "learn/network/cuda/layered.cuh"

namespace indwell::network::resident {
namespace {

using gpu::Along;
using gpu::as_float4;
using gpu::BlockProduct;
using gpu::GlobalOperand;
using gpu::load4;
using Workers = gpu::Team<1, BlockProduct::threads>;

struct Control {
  Ledger<Workers> ledger;
  Chunk chunks[2];
  /// A grid barrier empties the L1 cache, and each phase would start by waiting for its layer's description.
  static constexpr int most_layers = 32;
  GlobalLayer layers[most_layers];
};

/// Calls `visit(item)` in one warp for each item, as if this were block number `block`.
template <class Visit>
__device__ __forceinline__ void for_each_item(int items, unsigned block, Visit visit) {
  const int stride = static_cast<int>(gridDim.x) * Workers::warps;
  for (int item = static_cast<int>(block * Workers::warps + threadIdx.x / 32); item < items; item += stride)
    visit(item);
}

/// Deals out the tiles of one phase's `count` matrices, whose rows and columns `shape(index)` gives, and
/// calls `visit(Constant<side>{}, index, row0, col0)` for this block's. Large tiles load less for their work,
/// so they are used if there are enough to go round; small ones take the edges.
template <class Shape, class Visit>
__device__ __forceinline__ void deal_tiles(int count, Shape shape, Visit visit) {
  int large_tiles = 0;
  for (int index = 0; index < count; ++index) large_tiles += (shape(index).x / 64) * (shape(index).y / 64);
  const int mask = 3 * large_tiles >= 2 * static_cast<int>(gridDim.x) ? ~63 : 0;
  int task = static_cast<int>(blockIdx.x);
#pragma unroll 1
  for (int index = 0; mask != 0 && index < count; ++index) {
    for_each_tile<64>(task, {0, shape(index).x & mask, 0, shape(index).y & mask},
                      [&](int row0, int col0) { visit(Constant<64>{}, index, row0, col0); });
  }
#pragma unroll 1
  for (int edge = 0; edge < 2 * count; ++edge) {
    const auto [rows, cols] = shape(edge / 2);
    const Region region =
        edge % 2 == 0 ? Region{rows & mask, rows, 0, cols} : Region{0, rows & mask, cols & mask, cols};
    for_each_tile<32>(task, region, [&](int row0, int col0) { visit(Constant<32>{}, edge / 2, row0, col0); });
  }
}

/// A warp copies `count` values, many at a time, and pads them with zeros.
__device__ __forceinline__ void copy_row(const float* from, int count, float* to, int padded) {
  constexpr int in_flight = 32;
#pragma unroll 1
  for (int first = gpu::lane(); first < padded; first += 32 * in_flight) {
    float values[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (32 * i < count - first) values[i] = from[first + 32 * i];
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (32 * i < padded - first) to[first + 32 * i] = values[i];
    }
  }
}

struct Phases {
  const Run& run;
  const LayeredPlan& plan;
  const BlockProduct& product;
  const GlobalLayer* layers;
  const Chunk& chunk;
  const Stage& stage;

  __device__ __forceinline__ void gather() const {
    const Data& data = run.data;
    const int padded = round_up(data.inputs, width_multiple);
    const Permutation order = run.course.order(chunk.epoch);
    // The last blocks have the fewest rows to score.
    for_each_item(chunk.rows, gridDim.x - 1 - blockIdx.x, [&](int row) {
      const std::int64_t source = data.row(chunk, order, row);
      const float weight = data.weights != nullptr ? data.weights[source] : 1;
      const float* targets = data.targets + source * data.target_cols;
      const float first_target = targets[0];
      copy_row(data.features + source * data.inputs, data.inputs, stage.features + row * padded, padded);
      for (int col = gpu::lane(); col < data.target_cols; col += 32) {
        stage.targets[row * data.target_cols + col] = col == 0 ? first_target : targets[col];
      }
      if (gpu::lane() == 0) stage.weights[row] = weight;
    });
  }

  __device__ __forceinline__ void forward(int index) const {
    const GlobalLayer layer = layers[index];
    const float* inputs = inputs_of(index);
    for_each_row_tile(layer.outputs, [&](auto side, int row0, int col0) {
      forward_tile<decltype(side)::value>(product, layer, run.parameters, run.activation, inputs, chunk.rows,
                                          row0, col0);
    });
  }

  __device__ __forceinline__ void score(EpochSums& sums) const {
    const GlobalLayer& layer = layers[plan.layer_count - 1];
    for_each_item(chunk.rows, blockIdx.x, [&](int row) {
      const OutputRow outputs{layer.values + row * layer.outputs, run.outputs, 32};
      outputs.score(run, run.loss, chunk.marks.training, stage.targets + row * run.data.target_cols,
                    stage.weights[row], sums);
    });
  }

  /// Turns the slopes of the layer below into its deltas.
  __device__ __forceinline__ void backward(int index) const {
    const GlobalLayer layer = layers[index];
    float* below = layers[index - 1].deltas;
    const GlobalOperand<Along::depth> deltas{layer.deltas, layer.outputs, chunk.rows};
    const GlobalOperand<Along::depth> weights{run.parameters + layer.weights, layer.pitch, layer.inputs};
    for_each_row_tile(layer.inputs, [&](auto side, int row0, int col0) {
      const auto slot = [&](int row, int col) { return below + row * layer.inputs + col; };
      product.run<decltype(side)::value>(
          deltas, weights, layer.outputs, row0, col0, [&](int row, int col) { return load4(slot(row, col)); },
          [&](int row, int col, float4 sums, float4 slopes) {
            as_float4(slot(row, col)) = {slopes.x * sums.x, slopes.y * sums.y, slopes.z * sums.z,
                                         slopes.w * sums.w};
          });
    });
  }

  /// Sums the gradients of all layers. At a batch's end, moves the parameters, and returns their penalty.
  [[nodiscard]] __device__ __forceinline__ float step(float rate) const {
    float penalty = 0;
    const auto shape = [&](int index) { return int2{layers[index].inputs, layers[index].outputs}; };
    deal_tiles(plan.layer_count, shape, [&](auto side, int index, int row0, int col0) {
      const GlobalLayer layer = layers[index];
      const GlobalOperand<Along::edge> inputs{inputs_of(index), layer.inputs, layer.inputs};
      const GlobalOperand<Along::edge> deltas{layer.deltas, layer.outputs, layer.outputs};
      const auto place = [&](int row, int col) {
        return (row == BlockProduct::column_sums_row ? layer.biases : layer.weights + row * layer.pitch) +
               col;
      };
      product.run<decltype(side)::value, true>(
          inputs, deltas, chunk.rows, row0, col0, [&](int row, int col) { return fetch(place(row, col)); },
          [&](int row, int col, float4 sums, const Fetched& fetched) {
            penalty += apply(place(row, col), sums, fetched, rate);
          });
    });
    return penalty;
  }

 private:
  [[nodiscard]] __device__ const float* inputs_of(int index) const {
    return index == 0 ? stage.features : layers[index - 1].values;
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_row_tile(int cols, Visit visit) const {
    deal_tiles(
        1, [&](int /*index*/) { return int2{chunk.rows, cols}; },
        [&](auto side, int /*index*/, int row0, int col0) { visit(side, row0, col0); });
  }

  /// The parameters at a batch's end, and its gradients so far after its start.
  struct Fetched {
    Quartet quartet;
    float4 earlier_sums{};
  };

  [[nodiscard]] __device__ __forceinline__ Fetched fetch(int index) const {
    Fetched fetched;
    if (!chunk.marks.starts_batch) fetched.earlier_sums = load4(plan.gradients + index);
    if (!chunk.marks.ends_batch) return fetched;
    fetched.quartet.parameters = load4(run.parameters + index);
    if (moments() > 0) fetched.quartet.first = load4(run.first_moments + index);
    if (moments() > 1) fetched.quartet.second = load4(run.second_moments + index);
    return fetched;
  }

  [[nodiscard]] __device__ __forceinline__ float apply(int index, float4 sums, Fetched fetched,
                                                       float rate) const {
    if (index >= run.trained_count) return 0;
    sums += fetched.earlier_sums;
    if (!chunk.marks.ends_batch) {
      as_float4(plan.gradients + index) = sums;
      return 0;
    }
    Quartet& quartet = fetched.quartet;
    float penalty = 0;
    with_rule(run.course.stepper.rule(), [&](auto rule) {
      penalty = quartet.update<decltype(rule)::value>(run, index, sums, chunk.factors, rate);
    });
    as_float4(run.parameters + index) = quartet.parameters;
    if (moments() > 0) as_float4(run.first_moments + index) = quartet.first;
    if (moments() > 1) as_float4(run.second_moments + index) = quartet.second;
    return penalty;
  }

  [[nodiscard]] __device__ int moments() const { return moment_count(run.course.stepper.rule()); }
};

__global__ void __launch_bounds__(Workers::threads, 1)
    train_layered(const __grid_constant__ Run run, const __grid_constant__ LayeredPlan plan) {
  auto& control = gpu::static_shared<Control>();
  const BlockProduct product{gpu::Shared(gpu::dynamic_shared()).pinned(), plan.ring_stages};
  const Standing& standing = control.ledger.standing;
  gpu::GridBarrier<Workers> grid(run.barrier);
  EpochSums sums = control.ledger.resume(run);
  const bool cached = plan.layer_count <= Control::most_layers;
  if (cached && static_cast<int>(threadIdx.x) < plan.layer_count)
    control.layers[threadIdx.x] = plan.layers[threadIdx.x];
  const auto phases = [&](int turn) {
    return Phases{run,
                  plan,
                  product,
                  cached ? control.layers : plan.layers,
                  control.chunks[turn & 1],
                  plan.stages[turn & 1]};
  };

  if (threadIdx.x == 0) control.chunks[0] = run.start.last.next(run.course, plan.rows);
  Workers::sync();
  phases(0).gather();
  grid.sync();

  for (int turn = 0;; ++turn) {
    const Phases now = phases(turn);
    if (threadIdx.x == Workers::threads - 1)
      control.chunks[(turn + 1) & 1] = now.chunk.next(run.course, plan.rows);
    for (int layer = 0; layer < plan.layer_count; ++layer) {
      now.forward(layer);
      grid.sync();
    }
    // Scoring leaves most blocks idle, so they fetch the next chunk.
    now.score(sums);
    phases(turn + 1).gather();
    grid.sync();
    if (now.chunk.marks.training) {
      for (int layer = plan.layer_count - 1; layer > 0; --layer) {
        now.backward(layer);
        grid.sync();
      }
      sums.loss += now.step(standing.rate);
      // An epoch's end has a barrier of its own.
      if (!now.chunk.marks.ends_epoch) grid.sync();
    }
    if (now.chunk.marks.ends_epoch) {
      control.ledger.post(run, sums);
      grid.sync();
      control.ledger.close_epoch(run);
      Workers::sync();
      const unsigned stride = 4 * gridDim.x * Workers::threads;
      for (unsigned i = 4 * (blockIdx.x * Workers::threads + threadIdx.x);
           standing.new_best && i < static_cast<unsigned>(run.image_size); i += stride) {
        as_float4(run.best + i) = load4(run.parameters + i);
      }
    }
    if (standing.status != Status::running || turn + 1 >= run.chunk_budget) {
      return control.ledger.pause(run, sums, now.chunk);
    }
    Workers::sync();
  }
}

}  // namespace

LayeredKernel layered_kernel() { return train_layered; }

}  // namespace indwell::network::resident
