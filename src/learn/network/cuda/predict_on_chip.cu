// Predicts with a network that fits in shared memory, in one kernel.
//
// A block loads the parameters once, and takes a few dozen rows at a time through every layer, between two
// buffers. Warps share out a layer's tiles, and a barrier ends it. No block waits for another.
#include "core/cuda/tile.cuh"
#include "learn/network/cuda/answers.cuh"
#include "learn/network/cuda/on_chip_plan.hpp"

namespace indwell::network::resident {
namespace {

using gpu::Along;
using gpu::Shared;

constexpr int threads = 256, warps = threads / 32;
constexpr int tile_rows = 32, tile_cols = 16;

struct Shape {
  int layer_count = 0;
  LayerImage layers[DeepShape::most_layers];
  int image_size = 0;
  int rows = 0, lanes = 1;
  /// Layers read from the first and write to the second, then the other way round.
  int buffers[2] = {};
};

__device__ __forceinline__ void forward(Shared memory, const Shape& shape, int index, Activation activation) {
  const LayerImage& layer = shape.layers[index];
  const gpu::Operand<Along::depth> inputs{memory + shape.buffers[index & 1],
                                          OnChipPlan::row_pitch(layer.inputs)};
  const gpu::Operand<Along::edge> weights{memory + layer.weights, layer.pitch};
  const int pitch = OnChipPlan::row_pitch(layer.outputs);
  // Both are powers of two, and there are no more tiles down than warps.
  const int down = shape.rows / tile_rows, warp = static_cast<int>(threadIdx.x / 32);
  const int row0 = (warp & (down - 1)) * tile_rows, down_bits = __ffs(down) - 1;
#pragma unroll 1
  for (int col0 = (warp >> down_bits) * tile_cols; col0 < layer.outputs;
       col0 += (warps >> down_bits) * tile_cols) {
    gpu::Tile<tile_rows, tile_cols, Along::depth, Along::edge, gpu::Split::rounded> tile;
    tile.add_product<2>(inputs.from(row0, 0), weights.from(col0, 0), layer.inputs);
    const Shared biases = memory + layer.biases + col0 + tile.first_col();
    const Shared mine =
        memory + shape.buffers[~index & 1] + (row0 + tile.first_row()) * pitch + col0 + tile.first_col();
    const float2 bias[] = {biases.load2(), (biases + 8).load2()};
    const auto finish = [&](auto activate) {
      tile.for_each_quartet([&](int row, int col, float4 z) {
        if (col0 + col >= layer.outputs) return;
        z += {bias[col / 8].x, bias[col / 8].y, bias[col / 8].x, bias[col / 8].y};
        const float4 values = activate(z).value;
        (mine + row * pitch + col).store(float2{values.x, values.y});
        (mine + (row + 8) * pitch + col).store(float2{values.z, values.w});
      });
    };
    if (index + 1 < shape.layer_count) {
      with_activator(activation, finish);
    } else {
      finish([](float4 z) { return activate_each<Activation::identity>(z); });
    }
  }
}

__global__ void __launch_bounds__(threads, 3)
    predict_on_chip(const __grid_constant__ Question question, const __grid_constant__ Shape shape,
                    const float* features, int rows, float* answers) {
  float* shared = gpu::dynamic_shared();
  const Shared memory = Shared(shared).pinned();
  const int thread = static_cast<int>(threadIdx.x);
  for (int i = 4 * thread; i < shape.image_size; i += 4 * threads)
    (memory + i).copy4_async(question.parameters + i);

  const int padded = shape.layers[0].inputs, pitch = OnChipPlan::row_pitch(padded);
  const int output_pitch = OnChipPlan::row_pitch(shape.layers[shape.layer_count - 1].outputs);
  for (int first = static_cast<int>(blockIdx.x) * shape.rows; first < rows;
       first += static_cast<int>(gridDim.x) * shape.rows) {
    const int present = min(rows - first, shape.rows);
    for (int col = gpu::lane(); col < padded; col += 32) {
#pragma unroll 4
      for (int row = thread / 32; row < shape.rows; row += warps) {
        const Shared place = memory + shape.buffers[0] + row * pitch + col;
        row < present&& col < question.inputs
            ? place.copy_async(features + (first + row) * question.inputs + col)
            : place.store(0.0F);
      }
    }
    gpu::commit_copies();
    gpu::await_copies();
    __syncthreads();
#pragma unroll 1
    for (int layer = 0; layer < shape.layer_count; ++layer) {
      forward(memory, shape, layer, question.activation);
      __syncthreads();
    }
    for (int base = 0; base < present; base += threads / shape.lanes) {
      const int row = base + thread / shape.lanes;
      const OutputRow outputs{shared + shape.buffers[shape.layer_count & 1] + row * output_pitch,
                              row < present ? question.outputs : 0, shape.lanes};
      write_answer(question, outputs, first + row, answers);
    }
    __syncthreads();
  }
}

}  // namespace

std::optional<Predictor> on_chip_predictor(const gpu::Scope& scope, const Image& image,
                                           const Question& question) {
  if (image.layers.size() > DeepShape::most_layers) return std::nullopt;
  Shape shape{.layer_count = static_cast<int>(image.layers.size()),
              .layers = {},
              .image_size = image.size,
              .lanes = lanes_for_row(question.outputs)};
  std::ranges::copy(image.layers, shape.layers);
  int pitches[2] = {};
  for (std::size_t i = 0; i < image.widths.size(); ++i) {
    pitches[i % 2] =
        std::max(pitches[i % 2], OnChipPlan::row_pitch(round_up(image.widths[i], width_multiple)));
  }
  const auto bytes = [&] {
    return 4 * (std::int64_t{image.size} + std::int64_t{shape.rows} * (pitches[0] + pitches[1]));
  };

  // As many rows as leave room for other blocks, which work while this one loads.
  const gpu::Limits limits = scope.limits();
  shape.rows = warps * tile_rows;
  while (shape.rows > tile_rows && bytes() > limits.shared_bytes * 2 / 5) shape.rows /= 2;
  if (bytes() > limits.shared_bytes) return std::nullopt;
  shape.buffers[0] = image.size;
  shape.buffers[1] = image.size + shape.rows * pitches[0];

  gpu::Launch launch{.threads = threads, .shared_bytes = static_cast<int>(bytes())};
  const int capacity = scope.capacity(predict_on_chip, launch);
  constexpr int chunk_floats = 1 << 23;
  return Predictor{chunk_floats / std::max(question.inputs, question.outputs),
                   [=, &scope](const float* features, int rows, float* answers) mutable {
                     launch.blocks = std::min(capacity, ceil_div(rows, shape.rows));
                     scope.launch(predict_on_chip, launch, question, shape, features, rows, answers);
                   }};
}

}  // namespace indwell::network::resident
