// The general path, for a network of any size: parameters and activations live in global memory.
#pragma once

#include <array>

#include "core/cuda/runtime.hpp"
#include "learn/network/cuda/image.hpp"
#include "learn/network/cuda/run.hpp"

namespace indwell::network::resident {

struct GlobalLayer : LayerImage {
  /// A chunk's outputs; and their slopes, which the backward pass turns into deltas. The last layer has only
  /// `values`, which become its deltas, and prediction has no slopes.
  float *values = nullptr, *deltas = nullptr;
};

/// A chunk's rows, gathered. Features are padded as the first layer's inputs.
struct Stage {
  float *features = nullptr, *targets = nullptr, *weights = nullptr;
};

struct LayeredPlan {
  gpu::Launch launch;
  int ring_stages = 0;
  int rows = 0;  ///< of a chunk
  int layer_count = 0;
  const GlobalLayer* layers = nullptr;
  std::array<Stage, 2> stages;
  float* gradients = nullptr;  ///< an image, for a batch of several chunks
};

/// An estimate of a step's time, in an H100's cycles.
double layered_step_cycles(const Image& image, int batch, gpu::Limits limits);

/// Allocates a chunk's buffers. Without `run`, it is a plan for predicting `rows` rows.
LayeredPlan layered_plan(gpu::Scope& scope, const Image& image, std::int64_t rows, const Run* run);

using LayeredKernel = void (*)(Run, LayeredPlan);
LayeredKernel layered_kernel();

}  // namespace indwell::network::resident
