#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "indwell/device.hpp"
#include "indwell/matrix.hpp"

namespace indwell {

enum class Activation : std::uint8_t { identity, relu, tanh, sigmoid, gelu };

/// A row's loss is summed over its outputs. `squared_error` is half the squared difference, and `poisson`
/// half the deviance.
enum class Loss : std::uint8_t { squared_error, poisson, binary_cross_entropy, softmax_cross_entropy };

enum class Initializer : std::uint8_t { glorot, he };

/// The rules are PyTorch's.
enum class Optimizer : std::uint8_t { sgd, momentum, nesterov, rmsprop, adam, adamw, nadam };

/// How the learning rate changes from one epoch to the next.
enum class Schedule : std::uint8_t {
  constant,
  cosine,           ///< down to `min_learning_rate` over `epochs`
  warm_restarts,    ///< SGDR: cosines of `restart_period` epochs, each `restart_growth` times the last
  inverse_scaling,  ///< divided by (rows seen + 1) to the power `decay_power`
  adaptive,         ///< divided by 5 whenever `patience` runs out, until it is under 1e-6
};

struct Architecture {
  /// Inputs, each hidden layer, outputs.
  std::vector<int> widths;
  Activation activation = Activation::relu;
  Loss loss = Loss::squared_error;
  /// If false, the biases stay zero.
  bool bias = true;

  [[nodiscard]] int layers() const { return static_cast<int>(widths.size()) - 1; }
  [[nodiscard]] int inputs() const { return widths.front(); }
  [[nodiscard]] int outputs() const { return widths.back(); }
  /// The number of parameters before `layer`; `offset(layers())` counts them all.
  [[nodiscard]] std::size_t offset(int layer) const;
};

/// A multilayer perceptron.
struct Network {
  Architecture architecture;
  /// Layer after layer: the weights (inputs x outputs, row-major), then the biases.
  std::vector<float> parameters;

  static Network random(Architecture architecture, std::uint64_t seed = 0,
                        Initializer initializer = Initializer::glorot);

  [[nodiscard]] std::span<float> weights(int layer);
  [[nodiscard]] std::span<float> biases(int layer);
  [[nodiscard]] std::span<const float> weights(int layer) const;
  [[nodiscard]] std::span<const float> biases(int layer) const;
};

/// Rows to learn from. Each part may be on the host or on a GPU.
struct Dataset {
  MatrixView features;
  /// One column an output; for softmax, one column of class numbers from 0.
  MatrixView targets;
  /// Optional: one column of non-negative weights.
  MatrixView weights = {};
};

struct TrainingOptions {
  static constexpr int never_stop = std::numeric_limits<int>::max();

  int epochs = 200;
  /// Clipped to the number of rows.
  int batch_size = 200;
  bool shuffle = true;
  std::uint64_t seed = 0;

  Optimizer optimizer = Optimizer::adam;
  double learning_rate = 1e-3;
  double momentum = 0.9;    ///< momentum, nesterov and rmsprop
  double rms_decay = 0.99;  ///< rmsprop
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  /// scikit-learn's alpha: half this times the squared weights is added to each batch's summed loss.
  double l2 = 1e-4;
  /// adamw's decoupled decay. Like `l2`, it leaves the biases alone.
  double weight_decay = 1e-2;

  Schedule schedule = Schedule::constant;
  double min_learning_rate = 0;
  int restart_period = 10, restart_growth = 2;
  double decay_power = 0.5;

  /// Training stops after more than `patience` epochs in a row that improve on the best by less than this.
  double tolerance = 1e-4;
  int patience = 10;
  /// If positive, this share of the rows is held out (stratified, for classes). Their accuracy or R^2 then
  /// decides when to stop, and the best epoch's parameters are kept.
  double validation_fraction = 0;
};

/// How far an optimizer has come.
struct TrainingClock {
  std::int64_t epochs = 0, steps = 0, rows = 0;
  /// The product of nadam's momentum schedule so far.
  double momentum_product = 1;
};

/// What `partial_fit` carries from call to call. The moments start empty, and are laid out as the parameters.
struct OptimizerState {
  TrainingClock clock;
  std::vector<float> first_moment, second_moment;
};

struct FitReport {
  Device device;
  /// One value an epoch: the mean loss of its batches, with the l2 penalty.
  std::vector<double> loss_curve;
  /// One value an epoch, if there was a validation split.
  std::vector<double> validation_scores;
  /// Whether the tolerance ended the run, not the epoch limit.
  bool converged = false;
  /// Lets `partial_fit` go on from here.
  OptimizerState optimizer;
};

/// Trains `network` from its present parameters. If this throws, the network is as it was.
FitReport fit(Network& network, const Dataset& data, const TrainingOptions& options = {},
              const RunOptions& run = {});

/// Trains for one epoch, going on from `state`; the report holds the next state. `options.epochs` is only
/// the length of a cosine schedule here, and there is no validation split.
FitReport partial_fit(Network& network, const OptimizerState& state, const Dataset& data,
                      const TrainingOptions& options = {}, const RunOptions& run = {});

/// One row for each row of `features`, and in the same memory: predicted values, or probabilities.
Matrix predict(const Network& network, MatrixView features, const RunOptions& run = {});

/// As `predict`, for the cross-entropy losses: the likeliest class's number (softmax), or 0 or 1 an output.
Matrix classify(const Network& network, MatrixView features, const RunOptions& run = {});

/// The device that `predict` and `classify` use for these arguments.
Device prediction_device(const Network& network, MatrixView features, const RunOptions& run = {});

}  // namespace indwell
