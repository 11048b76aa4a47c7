// Predicts a chunk of rows at a time, with a kernel for each layer. No block waits for another.
#include <algorithm>

#include "indwell/error.hpp"
#include "learn/network/cuda/layered.cuh"
#include "learn/network/engine.hpp"

namespace indwell::network::resident {
namespace {

using gpu::BlockProduct;

__global__ void pad_rows(const float* features, int rows, int inputs, float* padded) {
  const int pitch = round_up(inputs, width_multiple);
  const int stride = static_cast<int>(gridDim.x * blockDim.x);
#pragma unroll 4
  for (int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); i < rows * pitch; i += stride) {
    padded[i] = i % pitch < inputs ? features[i / pitch * inputs + i % pitch] : 0;
  }
}

// One tile side for all chunks, so that a row's result does not depend on how many rows come with it.
__global__ void __launch_bounds__(BlockProduct::threads, 1)
    forward_layer(const __grid_constant__ LayeredPlan plan, int index, const float* parameters,
                  Activation activation, int rows) {
  constexpr int side = 64;
  const BlockProduct product{gpu::Shared(gpu::dynamic_shared()).pinned(), plan.ring_stages};
  const GlobalLayer layer = plan.layers[index];
  const float* inputs = index == 0 ? plan.stages[0].features : plan.layers[index - 1].values;
  int task = static_cast<int>(blockIdx.x);
  for_each_tile<side>(task, {0, rows, 0, layer.outputs}, [&](int row0, int col0) {
    forward_tile<side, gpu::Split::rounded>(product, layer, parameters, activation, inputs, rows, row0, col0);
  });
}

__global__ void write_answers(const GlobalLayer* last, int rows, int lanes, Loss loss, Answer answer,
                              float* answers) {
  const int row = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x) / lanes;
  const int width = last->units;
  const OutputRow outputs{last->values + row * last->outputs, row < rows ? width : 0, lanes};
  const RowSummary<float> summary = outputs.summary(loss);
  if (answer == Answer::classes && loss == Loss::softmax_cross_entropy) {
    int first = width;
    outputs.for_each([&](int col, float z) {
      if (output_decision(loss, z, summary) > 0) first = min(first, col);
    });
    first = gpu::reduce_lanes(first, lanes, [](int a, int b) { return min(a, b); });
    if (row < rows && outputs.lane() == 0) answers[row] = static_cast<float>(first);
    return;
  }
  outputs.for_each([&](int col, float z) {
    answers[row * width + col] =
        answer == Answer::classes ? output_decision(loss, z, summary) : output_mean(loss, z, summary);
  });
}

}  // namespace

void predict(const Network& network, MatrixView features, Answer answer, Matrix& answers,
             const RunOptions& run) {
  const Architecture& architecture = network.architecture;
  gpu::Scope scope(run.device, run.stream);
  const Image image(architecture);
  float* parameters = scope.zeros<float>(image.total());
  image.upload_parameters(scope, network, parameters);
  const LayeredPlan plan = layered_plan(scope, image, features.rows, nullptr);

  // Rows from elsewhere pass through these, a chunk at a time.
  const auto relay = [&](Device home, std::int64_t cols) {
    return scope.allocate<float>(home == run.device ? 0 : static_cast<std::size_t>(plan.rows * cols));
  };
  float* incoming = relay(features.device, features.cols);
  float* outgoing = relay(answers.device(), answers.cols());
  const int lanes =
      static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(architecture.outputs(), 32))));
  constexpr int threads = 256;
  constexpr int chunks_between_waits = 64;

  for (std::int64_t first = 0, chunk = 1; first < features.rows; first += plan.rows, ++chunk) {
    if (run.cancelled && run.cancelled()) throw Cancelled();
    const auto rows = static_cast<int>(std::min<std::int64_t>(plan.rows, features.rows - first));
    const float* source = features.data + first * features.cols;
    float* destination = answers.data() + first * answers.cols();
    if (incoming != nullptr) scope.copy(source, incoming, static_cast<std::size_t>(rows * features.cols));
    scope.launch(pad_rows, {.blocks = 8 * plan.launch.blocks, .threads = threads},
                 incoming != nullptr ? incoming : source, rows, architecture.inputs(),
                 plan.stages[0].features);
    for (int layer = 0; layer < plan.layer_count; ++layer) {
      scope.launch(forward_layer, plan.launch, plan, layer, parameters, architecture.activation, rows);
    }
    scope.launch(write_answers, {.blocks = ceil_div(rows * lanes, threads), .threads = threads},
                 plan.layers + plan.layer_count - 1, rows, lanes, architecture.loss, answer,
                 outgoing != nullptr ? outgoing : destination);
    if (outgoing != nullptr)
      scope.copy(outgoing, destination, static_cast<std::size_t>(rows * answers.cols()));
    if (chunk % chunks_between_waits == 0) scope.wait();
  }
  scope.wait();
}

}  // namespace indwell::network::resident
