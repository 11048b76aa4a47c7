// Predicts with a network of any size, with a kernel for each layer. No block waits for another.
#include "learn/network/cuda/answers.cuh"
#include "learn/network/cuda/layered.cuh"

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
    forward_layer(const __grid_constant__ LayeredPlan plan, int index,
                  const __grid_constant__ Question question, const float* features, int rows) {
  constexpr int side = 64;
  const BlockProduct product{gpu::Shared(gpu::dynamic_shared()).pinned(), plan.ring_stages};
  const GlobalLayer layer = plan.layers[index];
  const float* inputs = index == 0 ? features : plan.layers[index - 1].values;
  int task = static_cast<int>(blockIdx.x);
  for_each_tile<side>(task, {0, rows, 0, layer.outputs}, [&](int row0, int col0) {
    forward_tile<side>(product, layer, question.parameters, question.activation, inputs, rows, row0, col0);
  });
}

__global__ void write_answers(const __grid_constant__ Question question, const GlobalLayer* last, int rows,
                              int lanes, float* answers) {
  const int row = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x) / lanes;
  write_answer(question, {last->values + row * last->outputs, row < rows ? question.outputs : 0, lanes}, row,
               answers);
}

}  // namespace

Predictor layered_predictor(gpu::Scope& scope, const Image& image, const Question& question,
                            std::int64_t rows) {
  const LayeredPlan plan = layered_plan(scope, image, rows, nullptr);
  return {plan.rows, [=, &scope](const float* features, int count, float* answers) {
            constexpr int threads = 256;
            if (question.inputs % width_multiple != 0 || !gpu::holds_float4s(features)) {
              scope.launch(pad_rows, {.blocks = 8 * plan.launch.blocks, .threads = threads}, features, count,
                           question.inputs, plan.stages[0].features);
              features = plan.stages[0].features;
            }
            for (int layer = 0; layer < plan.layer_count; ++layer) {
              scope.launch(forward_layer, plan.launch, plan, layer, question, features, count);
            }
            const int lanes = answering_lanes(question.outputs);
            scope.launch(write_answers, {.blocks = ceil_div(count * lanes, threads), .threads = threads},
                         question, plan.layers + plan.layer_count - 1, count, lanes, answers);
          }};
}

}  // namespace indwell::network::resident
