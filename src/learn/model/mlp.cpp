#include "learn/model/mlp.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "indwell/error.hpp"
#include "learn/model/names.hpp"
#include "learn/network/checks.hpp"

namespace indwell::model {
namespace {

Architecture shape(const MlpOptions& options, const Dataset& data, const Target& target) {
  const bool many_labels = target.labels.size() > 2;
  const Loss usual = target.task == Task::regress ? Loss::squared_error
                     : many_labels                ? Loss::softmax_cross_entropy
                                                  : Loss::binary_cross_entropy;
  const Loss loss = options.loss.value_or(usual);
  const Loss other = target.task == Task::regress ? Loss::poisson : Loss::softmax_cross_entropy;
  if (loss != usual && (loss != other || target.task == Task::multilabel)) {
    throw InputError(fmt::format("the loss {} does not suit this target; use {}, or another --task",
                                 name_of(loss), name_of(usual)));
  }
  Architecture architecture{options.hidden, options.activation.value_or(Activation::relu), loss,
                            options.bias};
  architecture.widths.insert(architecture.widths.begin(), static_cast<int>(data.features.cols));
  architecture.widths.push_back(
      static_cast<int>(loss == Loss::softmax_cross_entropy ? std::ssize(target.labels) : data.targets.cols));
  return architecture;
}

double usual_learning_rate(const MlpOptions& options, int inputs) {
  const Optimizer optimizer = options.training.optimizer;
  double rate = optimizer == Optimizer::sgd ? 0.05 : optimizer == Optimizer::rmsprop ? 0.001 : 0.015;
  if (options.training.schedule == Schedule::constant) rate /= 4;
  const int widest = std::max(inputs / 2, options.hidden.empty() ? 0 : std::ranges::max(options.hidden));
  return rate * std::sqrt(64.0 / std::max(widest, 64)) * 2 /
         std::max(static_cast<double>(options.hidden.size()), 2.0);
}

/// A run takes a few thousand steps: both the batch and the rows seen grow as the root of the number of rows.
TrainingOptions settle(const MlpOptions& options, std::int64_t rows, int inputs) {
  TrainingOptions training = options.training;
  const double root = std::sqrt(static_cast<double>(rows));
  training.batch_size = options.batch_size.value_or(1 << std::clamp(std::lround(std::log2(root)), 4L, 9L));
  const double larger_batch = std::max(std::min(training.batch_size / root, root) / 2, 1.0);
  // With so many inputs the training rows are fitted sooner, and each step costs more.
  const double many_inputs = std::sqrt(300.0 / std::max(inputs, 300));
  const bool stops_early = options.patience || options.tolerance || training.validation_fraction != 0 ||
                           training.schedule == Schedule::adaptive;
  const bool runs_until_stopped = stops_early && training.schedule != Schedule::cosine;
  const auto epochs = static_cast<int>(
      std::clamp(4000 / root * larger_batch * many_inputs, runs_until_stopped ? 200.0 : 8.0, 1000.0));
  training.epochs = options.epochs.value_or(epochs);
  training.learning_rate = options.learning_rate.value_or(usual_learning_rate(options, inputs));
  training.l2 = options.l2.value_or(0);
  training.tolerance = options.tolerance.value_or(training.tolerance);
  training.patience =
      options.patience.value_or(stops_early ? training.patience : TrainingOptions::never_stop);
  return training;
}

/// Clean data wants a weak penalty, and few noisy rows a strong one; GELU suits smooth targets, and ReLU the
/// others.
Recipe find_recipe(const MlpOptions& options, TrainingOptions training, const Network& network,
                   const Dataset& data, const RunOptions& run) {
  const std::int64_t rows = data.features.rows;
  const Activation usual = network.architecture.activation;
  const double mild = std::clamp(static_cast<double>(rows) / 5000, 0.1, 2.0);
  // A user who directs the run gets just that run.
  const bool directed = options.l2 || options.epochs || options.learning_rate ||
                        training.patience != TrainingOptions::never_stop;
  if (directed || rows < 20) return {usual, mild};

  const bool few_rows = rows <= 8000;
  std::vector<Recipe> recipes;
  for (const double penalty :
       few_rows ? std::vector{0.1, 0.6, 3.0, 10.0, 30.0, 90.0} : std::vector{mild, 20.0, 120.0})
    recipes.push_back({usual, penalty});
  if (rows > 50 * std::ssize(network.parameters)) recipes.resize(1);
  if (!options.activation && !options.hidden.empty())
    recipes.push_back({Activation::gelu, few_rows ? 1.5 : mild});
  if (recipes.size() == 1) return recipes[0];
  training.epochs = std::max(training.epochs / (few_rows ? 3 : 6), 2);
  return choose_recipe(recipes, network, data, training, run);
}

/// A loss can run away and yet stay finite, above all under the Adams, whose steps are bounded.
void check_converging(const std::vector<double>& losses, const Architecture& architecture) {
  // About the loss of a network that knows nothing, on scaled targets.
  const double ignorant = architecture.loss == Loss::softmax_cross_entropy ? std::log(architecture.outputs())
                                                                           : architecture.outputs();
  const double highest = std::ranges::max(losses);
  if (losses.back() > 100 * ignorant || (highest > 1000 * ignorant && losses.back() > 0.45 * ignorant)) {
    throw InputError(
        fmt::format("training diverged, with a loss that reached {:.3g}; lower --learning-rate", highest));
  }
}

}  // namespace

MlpLearner::MlpLearner(MlpOptions options) : options_(std::move(options)) {
  Architecture architecture{options_.hidden};
  architecture.widths.insert(architecture.widths.end(), {1, 1});
  network::check(architecture);
  network::check(settle(options_, 1, 1));
}

Estimator MlpLearner::learn(const Dataset& data, const Target& target, const RunOptions& run) {
  const std::int64_t rows = data.features.rows;
  settings = settle(options_, rows, static_cast<int>(data.features.cols));
  Network network = Network::random(shape(options_, data, target), settings.seed, options_.initializer);
  if (!recipe_) recipe_ = find_recipe(options_, settings, network, data, run);
  if (!options_.l2) recipe_->apply(network, settings, rows);
  report = fit(network, data, settings, run);
  check_converging(report.loss_curve, network.architecture);
  return network;
}

}  // namespace indwell::model
