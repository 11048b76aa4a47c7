// The front of training: checks the arguments, sets the course, and picks the device.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "indwell/error.hpp"
#include "learn/network/checks.hpp"
#include "learn/network/engine.hpp"
#include "learn/network/forecast.hpp"
#include "learn/network/loss.hpp"
#include "learn/network/split.hpp"

namespace indwell {
namespace network {
namespace {

double weight_of(MatrixView weights, std::int64_t row) { return weights.size() > 0 ? weights.data[row] : 1; }

Course set_course(const TrainingOptions& options, const Split& split, int rows, MatrixView weights) {
  Course course;
  course.options = options;
  course.stepper = Stepper(options);
  course.validation_rows = split.validation_rows;
  course.training_rows = rows - split.validation_rows;
  course.batch = std::min(options.batch_size, course.training_rows);
  course.unshuffled = Permutation(static_cast<std::uint32_t>(course.training_rows));
  course.validation_weight = split.validation_rows;
  if (weights.size() == 0) return course;

  const auto total = [&](int first, int last) {
    double sum = 0;
    for (int i = first; i < last; ++i) {
      sum += weights.data[split.rows.empty() ? i : split.rows[static_cast<std::size_t>(i)]];
    }
    if (first < last && sum == 0) {
      throw InputError(fmt::format("all sample weights {}are zero; at least one must be a non-zero number",
                                   first > 0 ? "of the validation rows " : ""));
    }
    return sum;
  };
  course.mean_weight = static_cast<float>(total(0, course.training_rows) / course.training_rows);
  course.validation_weight = total(course.training_rows, rows);
  return course;
}

/// See `Job::error_scales`. An output that is constant over the validation rows is left unscaled.
std::vector<float> error_scales(MatrixView targets, MatrixView weights, std::span<const std::int32_t> rows,
                                double total_weight) {
  std::vector<float> scales;
  for (std::int64_t output = 0; output < targets.cols; ++output) {
    const auto average = [&](auto term) {
      double sum = 0;
      for (const std::int64_t row : rows) {
        sum += weight_of(weights, row) * term(double{targets.data[row * targets.cols + output]});
      }
      return sum / total_weight;
    };
    const double mean = average([](double y) { return y; });
    const double variance = average([&](double y) { return (y - mean) * (y - mean); });
    const double spread = variance > 1e-24 * mean * mean ? variance : 1;
    scales.push_back(static_cast<float>(1 / std::sqrt(spread * static_cast<double>(targets.cols))));
  }
  return scales;
}

Outcome run_on_device(Job job, const RunOptions& run) {
  if constexpr (gpu::built) {
    if (run.device.is_cuda()) return resident::train(job, run);
  }
  const Placed features(job.data.features, Device::cpu(), run.stream);
  job.data.features = features.view();
  return cpu::train(job, run);
}

FitReport train(Network& network, const OptimizerState& state, const Dataset& data,
                const TrainingOptions& options, int epochs, RunOptions run) {
  const Architecture& architecture = network.architecture;
  check(network);
  check(options);
  check(state, network);
  check_shapes(architecture, data);
  const auto rows = static_cast<int>(data.features.rows);
  run.device = choose_device(run.device, data.features,
                             forecast(architecture, static_cast<double>(rows) * epochs,
                                      std::min(options.batch_size, rows), 3, run.threads));

  const Placed targets(data.targets, Device::cpu(), run.stream);
  const Placed weights(data.weights, Device::cpu(), run.stream);
  check_features(data.features, run);
  check_targets(architecture, targets.view(), weights.view());

  const Split split = options.validation_fraction > 0 ? split_rows(targets.view(), architecture.loss,
                                                                   options.validation_fraction, options.seed)
                                                      : Split{};
  Course course = set_course(options, split, rows, weights.view());
  course.start = state.clock;
  course.epochs = epochs;
  std::vector<float> scales;
  if (split.validation_rows > 0 && !is_classification(architecture.loss)) {
    const auto held_out = std::span(split.rows).last(static_cast<std::size_t>(split.validation_rows));
    scales = error_scales(targets.view(), weights.view(), held_out, course.validation_weight);
  }

  const auto nearest = [&](MatrixView given, const Placed& host) {
    return given.device == run.device ? given : host.view();
  };
  const Dataset placed{data.features, nearest(data.targets, targets), nearest(data.weights, weights)};
  Outcome outcome = run_on_device({network, state, placed, split.rows, scales, course}, run);
  if (outcome.status == Status::diverged ||
      !all_finite({outcome.parameters.data(), 1, std::ssize(outcome.parameters)}, run)) {
    throw InputError(
        fmt::format("training diverged in epoch {}, to a non-finite loss or weights; lower the learning "
                    "rate, or scale the "
                    "data",
                    outcome.epochs.size()));
  }

  FitReport report;
  report.device = run.device;
  report.converged = outcome.status == Status::converged;
  report.optimizer = std::move(outcome.state);
  for (const EpochRecord& epoch : outcome.epochs) {
    report.loss_curve.push_back(epoch.loss);
    if (split.validation_rows > 0) report.validation_scores.push_back(epoch.score);
  }
  network.parameters = std::move(outcome.parameters);
  return report;
}

}  // namespace
}  // namespace network

FitReport fit(Network& network, const Dataset& data, const TrainingOptions& options, const RunOptions& run) {
  return network::train(network, {}, data, options, options.epochs, run);
}

FitReport partial_fit(Network& network, const OptimizerState& state, const Dataset& data,
                      const TrainingOptions& options, const RunOptions& run) {
  TrainingOptions one_pass = options;
  one_pass.validation_fraction = 0;
  return network::train(network, state, data, one_pass, 1, run);
}

}  // namespace indwell
