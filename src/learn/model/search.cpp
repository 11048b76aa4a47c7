#include "learn/model/search.hpp"

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "core/threads.hpp"
#include "learn/network/forecast.hpp"

namespace indwell::model {
namespace {

/// A fold holds a fifth of the rows; only as many are used as it takes to judge by about this many rows.
constexpr std::uint32_t folds = 5;
constexpr std::int64_t enough_rows = 500;

float weight_of(const Dataset& data, std::int64_t row) {
  return data.weights.size() > 0 ? data.weights.data[row] : 1;
}

/// The data's weights, but zero in one fold, which so is held out without a copy of the other rows.
Matrix weights_without(const Dataset& data, std::uint32_t fold, std::uint64_t seed) {
  const auto rows = static_cast<std::uint32_t>(data.features.rows);
  const Permutation order = Permutation(rows).keyed(Random(seed, Purpose::split).branch(0));
  Matrix weights(rows, 1);
  for (std::uint32_t row = 0; row < rows; ++row)
    weights(row, 0) = order(row) % folds == fold ? 0 : weight_of(data, row);
  return weights;
}

/// The squared error, of values or of probabilities, in the rows that had no weight in training.
double held_out_error(const Network& network, const Dataset& data, const Matrix& trained,
                      const RunOptions& run) {
  constexpr std::int64_t block = 4096;
  const MatrixView inputs = data.features;
  const bool one_hot = network.architecture.loss == Loss::softmax_cross_entropy;
  double error = 0;
  for (std::int64_t first = 0; first < inputs.rows; first += block) {
    const Matrix answers = predict(
        network, {inputs.data + first * inputs.cols, std::min(block, inputs.rows - first), inputs.cols}, run);
    for (std::int64_t row = first; row < first + answers.rows(); ++row) {
      const float* target = data.targets.data + row * data.targets.cols;
      for (std::int64_t i = 0; trained(row, 0) == 0 && i < answers.cols(); ++i) {
        const double truth = one_hot ? static_cast<double>(*target == static_cast<float>(i)) : target[i];
        error += weight_of(data, row) * std::pow(answers(row - first, i) - truth, 2);
      }
    }
  }
  return error;
}

}  // namespace

void Recipe::apply(Network& network, TrainingOptions& options, std::int64_t rows) const {
  network.architecture.activation = activation;
  options.l2 = penalty * std::min(static_cast<double>(options.batch_size) / static_cast<double>(rows), 1.0);
}

Recipe choose_recipe(std::span<const Recipe> recipes, const Network& start, const Dataset& data,
                     const TrainingOptions& options, const RunOptions& run) {
  const std::int64_t rows = data.features.rows;
  const bool costly = start.parameters.size() > 50'000;
  const auto used_folds = static_cast<std::size_t>(
      std::clamp<std::int64_t>(ceil_div(enough_rows * folds, rows), 1, costly ? 1 : 4));
  std::vector<Matrix> weights(used_folds);
  for (std::uint32_t fold = 0; fold < used_folds; ++fold)
    weights[fold] = weights_without(data, fold, options.seed);
  std::vector<double> errors(used_folds * recipes.size());

  // On a CPU the runs are too small to split, so each thread takes whole ones.
  const double rows_seen = static_cast<double>(rows) * options.epochs * static_cast<double>(errors.size());
  const Device device =
      choose_device(run.device, data.features,
                    network::forecast(start.architecture, rows_seen, options.batch_size, 3, run.threads));
  const int threads = allowed_threads(run.threads);
  Team team(device.is_cuda() || costly ? 1 : std::min(threads, static_cast<int>(errors.size())));
  team.for_each(static_cast<int>(errors.size()), [&](std::size_t i, int member) {
    RunOptions own = member == 0 ? run : RunOptions();
    own.device = device;
    own.threads = team.size() > 1 ? 1 : threads;
    TrainingOptions trial = options;
    Network network = start;
    recipes[i % recipes.size()].apply(network, trial, rows);
    const Matrix& trained = weights[i / recipes.size()];
    fit(network, {data.features, data.targets, trained}, trial, own);
    errors[i] = held_out_error(network, data, trained, own);
  });

  std::vector<double> totals(recipes.size());
  for (std::size_t i = 0; i < errors.size(); ++i) totals[i % recipes.size()] += errors[i];
  return recipes[static_cast<std::size_t>(std::ranges::min_element(totals) - totals.begin())];
}

}  // namespace indwell::model
