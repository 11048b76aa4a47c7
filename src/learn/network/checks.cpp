#include "learn/network/checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/placement.hpp"
#include "indwell/error.hpp"

namespace indwell::network {
namespace {

constexpr std::size_t most_parameters = std::size_t{1} << 28;
constexpr int widest_layer = 1 << 20;
constexpr std::int64_t most_rows = 2'000'000'000;

template <class... Arguments>
void require(bool condition, fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  if (!condition) throw InputError(fmt::format(message, std::forward<Arguments>(arguments)...));
}

void require_share(double value, std::string_view name) {
  require(value >= 0 && value < 1, "{} is {}; it must be at least 0 and under 1", name, value);
}

void require_amount(double value, std::string_view name) {
  require(value >= 0 && std::isfinite(value), "{} is {}; it must be finite and at least 0", name, value);
}

void require_count(int value, std::string_view name) {
  require(value >= 1, "{} is {}; it must be at least 1", name, value);
}

/// Requires `valid` of every value of a host matrix.
void require_all(MatrixView matrix, std::string_view name, std::string_view rule, auto valid) {
  const float* end = matrix.data + matrix.size();
  const float* bad = std::find_if_not(matrix.data, end, valid);
  if (bad == end) return;
  const std::string value = std::isnan(*bad) ? "NaN" : fmt::format("{}", *bad);
  throw InputError(fmt::format("the {} hold {} in row {} (counting from 0); each must be {}", name, value,
                               (bad - matrix.data) / matrix.cols, rule));
}

bool is_amount(float value) { return value >= 0 && std::isfinite(value); }
bool is_finite(float value) { return std::isfinite(value); }

}  // namespace

void check(const Architecture& architecture) {
  require(architecture.widths.size() >= 2, "a network needs at least two widths: its inputs and its outputs");
  for (const int width : architecture.widths) {
    require(width >= 1 && width <= widest_layer, "a layer has {} units; it must have from 1 to {}", width,
            widest_layer);
  }
  const std::size_t parameters = architecture.offset(architecture.layers());
  require(parameters <= most_parameters,
          "the network has {} parameters, and the limit is {}; make it smaller", parameters, most_parameters);
}

void check(const Network& network) {
  check(network.architecture);
  const std::size_t expected = network.architecture.offset(network.architecture.layers());
  require(network.parameters.size() == expected, "the network has {} parameters, but its widths need {}",
          network.parameters.size(), expected);
}

void check(const TrainingOptions& options) {
  require_count(options.epochs, "the number of epochs");
  require_count(options.batch_size, "the batch size");
  require_count(options.restart_period, "the restart period");
  require_count(options.restart_growth, "the restart growth");
  require(options.patience >= 0, "the patience is {}; it must be at least 0", options.patience);
  require(options.learning_rate > 0 && std::isfinite(options.learning_rate),
          "the learning rate is {}; it must be finite and above 0", options.learning_rate);
  require(options.epsilon >= 1e-30 && std::isfinite(options.epsilon),
          "epsilon is {}; it must be finite and at least 1e-30", options.epsilon);
  require(options.momentum >= 0 && options.momentum <= 1, "the momentum is {}; it must be from 0 to 1",
          options.momentum);
  require_share(options.rms_decay, "the RMS decay");
  require_share(options.beta1, "beta1");
  require_share(options.beta2, "beta2");
  require_share(options.validation_fraction, "the validation fraction");
  require_amount(options.l2, "the l2 penalty");
  require_amount(options.weight_decay, "the weight decay");
  require_amount(options.min_learning_rate, "the lowest learning rate");
  require_amount(options.decay_power, "the decay power");
  require_amount(options.tolerance, "the tolerance");
}

void check(const OptimizerState& state, const Network& network) {
  const std::size_t size = state.first_moment.size();
  require(size == state.second_moment.size() && (size == 0 || size == network.parameters.size()) &&
              state.clock.epochs >= 0 && state.clock.steps >= 0 && state.clock.rows >= 0,
          "the optimizer's state does not belong to this network; start from an empty one");
}

void check_shape(const Architecture& architecture, MatrixView features) {
  require(features.cols == architecture.inputs(), "the data has {} features, but the network takes {}",
          features.cols, architecture.inputs());
  require(features.rows >= 0 && features.rows <= most_rows,
          "the data has {} rows, and the limit is {}; pass it in parts", features.rows, most_rows);
}

void check_shapes(const Architecture& architecture, const Dataset& data) {
  check_shape(architecture, data.features);
  const std::int64_t rows = data.features.rows;
  require(rows > 0, "the data has no rows; training needs at least one");
  const int columns = architecture.loss == Loss::softmax_cross_entropy ? 1 : architecture.outputs();
  require(data.targets.rows == rows && data.targets.cols == columns,
          "the targets are {} x {}, but the features and the network need {} x {}", data.targets.rows,
          data.targets.cols, rows, columns);
  require(data.weights.size() == 0 || (data.weights.rows == rows && data.weights.cols == 1),
          "the weights are {} x {}, but the features need {} x 1", data.weights.rows, data.weights.cols,
          rows);
}

void check_features(MatrixView features, const RunOptions& run) {
  if (all_finite(features, run)) return;
  require_all(Placed(features, Device::cpu(), run.stream).view(), "features", "a finite number", is_finite);
}

void check_targets(const Architecture& architecture, MatrixView targets, MatrixView weights) {
  const auto classes = static_cast<float>(architecture.outputs());
  switch (architecture.loss) {
    case Loss::squared_error: require_all(targets, "targets", "a finite number", is_finite); break;
    case Loss::poisson: require_all(targets, "targets", "finite and at least 0", is_amount); break;
    case Loss::binary_cross_entropy:
      require_all(targets, "targets", "from 0 to 1", [](float y) { return y >= 0 && y <= 1; });
      break;
    case Loss::softmax_cross_entropy:
      require_all(targets, "targets", fmt::format("a class number from 0 to {}", classes - 1), [&](float y) {
        return y >= 0 && y < classes && y == static_cast<float>(static_cast<int>(y));
      });
      break;
  }
  require_all(weights, "weights", "finite and at least 0", is_amount);
}

}  // namespace indwell::network
