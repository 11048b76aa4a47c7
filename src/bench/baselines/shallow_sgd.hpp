// Textbook training of a network with one ReLU layer, one output and no biases: mean squared error, plain
// SGD, rows in their order.
#pragma once

#include <cstdint>

#include "indwell/network.hpp"

namespace indwell::bench {

struct ShallowJob {
  const Network& start;
  Dataset data;  ///< on the host
  int batch = 0, epochs = 0;
  float rate = 0;
};

/// How the textbook product kernel is launched.
struct KernelShape {
  int side = 16;  ///< a block has side x side threads
  bool tiled = false;
};

// Each returns the mean squared error over the last epoch's batches.

/// Triple loops on one core.
double train_sequential(const ShallowJob& job);
/// Only the products run on the GPU, each with its own allocations and copies.
double train_naive_cuda(const ShallowJob& job, Device device, KernelShape shape);
/// Everything stays on the GPU, with a kernel for each operation.
double train_kernel_per_operation(const ShallowJob& job, Device device, KernelShape shape);

}  // namespace indwell::bench
