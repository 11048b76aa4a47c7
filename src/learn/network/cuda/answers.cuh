#pragma once

#include "learn/network/cuda/predictor.hpp"
#include "learn/network/cuda/steps.cuh"

namespace indwell::network::resident {

/// Writes the answer for `row` from its last layer's values. The whole warp calls it.
__device__ __forceinline__ void write_answer(const Question& question, const OutputRow& outputs, int row,
                                             float* answers) {
  const Loss loss = question.loss;
  const RowSummary<float> summary = outputs.summary(loss);
  if (question.answer == Answer::classes && loss == Loss::softmax_cross_entropy) {
    int first = question.outputs - 1;
    outputs.for_each([&](int col, float z) {
      if (output_decision(loss, z, summary) > 0) first = min(first, col);
    });
    first = gpu::reduce_lanes(first, outputs.lanes, [](int a, int b) { return min(a, b); });
    if (outputs.width > 0 && outputs.lane() == 0) answers[row] = static_cast<float>(first);
    return;
  }
  outputs.for_each([&](int col, float z) {
    answers[row * question.outputs + col] = question.answer == Answer::classes
                                                ? output_decision(loss, z, summary)
                                                : output_mean(loss, z, summary);
  });
}

}  // namespace indwell::network::resident
