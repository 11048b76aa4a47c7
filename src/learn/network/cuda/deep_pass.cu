// The on-chip pass for any network that fits in a block.
//
// A chunk's activations lie in shared memory. It goes through one phase for each layer's forward and backward
// product, and one for all the weight gradients. A phase's tiles are dealt out to the warps, and a barrier
// ends it.
#include "core/cuda/tile.cuh"
#include "learn/network/cuda/on_chip.cuh"

namespace indwell::network::resident {
namespace {

using gpu::Along;
using gpu::Shared;

class DeepPass : Block {
 public:
  __device__ explicit DeepPass(const Block& block) : Block(block), shape_(plan.deep) {}

  __device__ void resume() const {
    copy(reinterpret_cast<const float*>(shape_.global_tasks), shared + shape_.tasks,
         shape_.phase_ends[2 * shape_.layers - 1] * task_floats);
  }

  __device__ __forceinline__ void take(Chunk::Marks marks, int stage, int /*turn*/, EpochSums& sums) {
    stage_ = stage;
    first_task_ = 0;
    int phase = 0;
#pragma unroll 1
    for (; phase < shape_.layers; ++phase) {
      for_each_tile<Along::depth, Along::edge>(phase,
                                               [&](const Task& task, auto& tile) { forward(task, tile); });
      Workers::sync();
    }
    score(marks.training, sums);
    if (!marks.training) return;
    Workers::sync();
#pragma unroll 1
    for (; phase < 2 * shape_.layers - 1; ++phase) {
      for_each_tile<Along::depth, Along::depth>(phase,
                                                [&](const Task& task, auto& tile) { backward(task, tile); });
      Workers::sync();
    }
    for_each_tile<Along::edge, Along::edge>(phase, [&](const Task& task, auto& tile) {
      plan.planes > 0 ? add_to_plane(task, tile, marks.starts_batch)
                      : add_to_replica(task, tile, marks.starts_batch);
    });
  }

 private:
  static constexpr int task_floats = sizeof(Task) / 4;

  /// Multiplies this warp's tiles of a phase, and hands each to `finish`.
  template <Along OrderA, Along OrderB, class Finish>
  __device__ __forceinline__ void for_each_tile(int phase, Finish finish) {
    const int end = shape_.phase_ends[phase];
#pragma unroll 1
    for (int index = first_task_ + warp_; index < end; index += Workers::warps) {
      const auto task = (memory + shape_.tasks + index * task_floats).load_record<Task>();
      const gpu::Operand<OrderA> a{memory + task.a + task.staged * stage_, task.a_pitch};
      const gpu::Operand<OrderB> b{memory + task.b, task.b_pitch};
      const auto multiply = [&](auto tile) {
        tile.template add_product<Task::side * Task::side * 4 / (tile.rows * tile.cols)>(a, b, task.depth);
        finish(task, tile);
      };
      if (task.rows == Task::tall) {
        multiply(gpu::Tile<Task::tall, OrderA == Along::edge ? Task::tall : Task::side, OrderA, OrderB>{});
      } else {
        multiply(gpu::Tile<Task::side, Task::side, OrderA, OrderB>{});
      }
    }
    first_task_ = end;
  }

  template <class Tile>
  __device__ static int first_place(const Task& task, const Tile& tile) {
    return tile.first_row() * task.result_pitch + tile.first_col();
  }

  /// Whether the eight columns from `col` are in the matrix.
  __device__ static bool inside(int col, const Task& task) { return col == 0 || col < task.cols; }

  /// Leaves a layer's values, and a hidden layer's slopes.
  template <class Tile>
  __device__ __forceinline__ void forward(const Task& task, Tile& tile) const {
    float2 biases[Tile::cols / 8];
#pragma unroll
    for (int n = 0; n < Tile::cols / 8; ++n)
      biases[n] = (memory + task.biases + tile.first_col() + 8 * n).load2();
    tile.for_each_run(
        [&](int /*row*/, int col, float2& z) { z = {z.x + biases[col / 8].x, z.y + biases[col / 8].y}; });
    const Shared mine = memory + first_place(task, tile);
    const auto store = [&](int buffer, int row, int col, float4 values) {
      if (!inside(col, task)) return;
      const Shared place = mine + buffer + row * task.result_pitch + col;
      place.store(float2{values.x, values.y});
      (place + 8 * task.result_pitch).store(float2{values.z, values.w});
    };
    if (task.slopes < 0)
      return tile.for_each_quartet([&](int row, int col, float4 z) { store(task.result, row, col, z); });
    with_activator(run.activation, [&](auto activate) {
      tile.for_each_quartet([&](int row, int col, float4 z) {
        const Activated<float4> units = activate(z);
        store(task.result, row, col, units.value);
        store(task.slopes, row, col, units.slope);
      });
    });
  }

  /// Turns the last layer's values into its deltas.
  __device__ __forceinline__ void score(bool training, EpochSums& sums) const {
    if ((32 * warp_) >> shape_.row_lane_bits >= plan.rows) return;
    const int row = min(thread() >> shape_.row_lane_bits, plan.rows - 1);
    const OutputRow outputs{shared + shape_.outputs + row * shape_.output_pitch,
                            row == thread() >> shape_.row_lane_bits ? run.outputs : 0,
                            1 << shape_.row_lane_bits};
    if (shape_.output_parts > 1) {
      outputs.for_each([&](int col, float& z) {
        const int stride = plan.rows * shape_.output_pitch;
        const auto part = [&](int index) {
          return index < shape_.output_parts ? outputs.z[index * stride + col] : 0;
        };
        z = (z + part(1)) + (part(2) + part(3));
      });
    }
    outputs.score(run, run.loss, training, shared + stage_ + plan.targets + row * run.data.target_cols,
                  shared[stage_ + plan.row_weights + row], sums);
  }

  /// Turns the slopes of the layer below into its deltas.
  template <class Tile>
  __device__ __forceinline__ void backward(const Task& task, Tile& tile) const {
    const Shared mine = memory + task.result + first_place(task, tile);
    tile.for_each_run([&](int row, int col, float2& delta) {
      if (!inside(col, task)) return;
      const float2 slope = (mine + row * task.result_pitch + col).load2();
      delta = {delta.x * slope.x, delta.y * slope.y};
    });
    tile.for_each_run([&](int row, int col, float2 delta) {
      if (inside(col, task)) (mine + row * task.result_pitch + col).store(delta);
    });
  }

  /// Calls `put(place, sums)` for the tile's weight gradients, and for its bias gradients if it has any.
  template <class Tile, class Put>
  __device__ __forceinline__ static void for_each_gradient(const Task& task, Tile& tile, Put put) {
    const int first = task.result + first_place(task, tile);
    tile.for_each_run([&](int row, int col, float4 sums) {
      if (Tile::rows == Task::tall || (tile.first_row() < task.rows && tile.first_col() < task.cols))
        put(first + row * task.result_pitch + col, sums);
    });
    if (task.biases < 0) return;
    tile.for_each_column_sum([&](int col, float2 sums) {
      if (col < task.cols) put(task.biases + col, sums);
    });
  }

  template <class Tile>
  __device__ __forceinline__ void add_to_plane(const Task& task, Tile& tile, bool first_chunk) const {
    if (first_chunk) {
      for_each_gradient(task, tile, [&](int place, auto sums) { (memory + place).store(sums); });
    } else {
      for_each_gradient(task, tile, [&](int place, auto sums) { (memory + place).add(sums); });
    }
  }

  template <class Tile>
  __device__ __forceinline__ void add_to_replica(const Task& task, Tile& tile, bool first_chunk) const {
    float* image = gradients_of(team);
    if (first_chunk) {
      for_each_gradient(task, tile, [&](int place, auto sums) {
        *reinterpret_cast<decltype(sums)*>(image + place) = sums;
      });
    } else {
      for_each_gradient(task, tile, [&](int place, auto sums) { gpu::add_async(image + place, sums); });
    }
  }

  const DeepShape& shape_;
  int warp_ = warp();
  int stage_ = 0, first_task_ = 0;
};

}  // namespace

OnChipKernel deep_kernel(Exchange exchange) {
  if (exchange == Exchange::none) return train_on_chip<DeepPass, Exchange::none>;
  return exchange == Exchange::cluster ? train_on_chip<DeepPass, Exchange::cluster>
                                       : train_on_chip<DeepPass, Exchange::l2>;
}

}  // namespace indwell::network::resident
