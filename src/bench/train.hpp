// The training ladder: 32-256-1 with ReLU and no biases, on the convex set, by SGD at 0.002 on the mean
// squared error. Every rung starts from the same weights and takes the rows in the same order.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "indwell/device.hpp"

namespace indwell::bench {

struct TrainSettings {
  std::vector<int> rows{256, 2'560, 25'600};
  int epochs = 100, batch = 256;
  /// With `auto`, the GPU's rungs run too, if there is one.
  RunOptions run;
};

struct TrainResult {
  std::string implementation;
  Device device;
  int rows = 0, batch = 0;
  int block_side = 0;  ///< 0 where there is none to choose
  double seconds = 0;  ///< from host arrays, warm
  double loss = 0;     ///< the mean squared error in the last epoch
  /// Whether the loss is that of the first result for the same rows and batch, to 0.1%.
  bool agrees = false;
};

using TrainReporter = std::function<void(const TrainResult&)>;

/// From the sequential loop up to the product, for each number of rows.
void train_ladder(const TrainSettings& settings, const TrainReporter& report);

/// The product, and the resident kernels at each block size, for batches of 64, 256 and 1,024.
void train_sweep(const TrainSettings& settings, const TrainReporter& report);

}  // namespace indwell::bench
