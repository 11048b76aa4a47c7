// Predicts with a network of any size, with a product for each layer.
#include "learn/network/cuda/answers.cuh"
#include "learn/network/cuda/layer_products.hpp"

namespace indwell::network::resident {
namespace {

constexpr int answer_threads = 256;
constexpr double chunk_floats = 16e6;

__global__ void write_answers(const __grid_constant__ Question question, float* values, int pitch, int rows,
                              int lanes, float* answers) {
  const int row = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x) / lanes;
  write_answer(question, {values + row * pitch, row < rows ? question.outputs : 0, lanes}, row, answers);
}

}  // namespace

Predictor layered_predictor(gpu::Scope& scope, const Image& image, const Question& question,
                            std::int64_t rows) {
  const int chunk = LayerBuffers::rows_within(image, chunk_floats);
  LayerBuffers buffers(image, question.activation, question.parameters);
  // Every chunk takes the plans of a whole one, so that a row's result does not depend on the other rows.
  std::vector<product::Plan> plans;
  for (const LayerRows& layer : buffers.fed_with({nullptr, chunk, question.inputs})) {
    product::Plan& plan = plans.emplace_back(layer.forward().plan(scope.limits()));
    if (plan.packs()) plan.transposed = false;
  }
  buffers.allocate(scope, static_cast<int>(std::min<std::int64_t>(chunk, rows)), false);

  return {chunk, [=, &scope, products = ProductQueue(scope)](const float* features, int count,
                                                             float* answers) mutable {
            const std::vector<LayerRows> layers = buffers.fed_with({features, count, question.inputs});
            for (std::size_t index = 0; index < layers.size(); ++index) {
              products.launch(scope, layers[index].forward(), plans[index]);
              launch_activation(scope, layers[index]);
            }
            const int lanes = lanes_for_row(question.outputs);
            scope.launch(write_answers,
                         {.blocks = ceil_div(count * lanes, answer_threads), .threads = answer_threads},
                         question, layers.back().values, layers.back().layer.outputs, count, lanes, answers);
          }};
}

}  // namespace indwell::network::resident
