// From a problem to a model and an honest score, for any estimator.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "learn/model/problem.hpp"

namespace indwell::model {

using Estimator = decltype(Model::estimator);

/// What differs from one kind of estimator to the next.
class Learner {
 public:
  virtual ~Learner() = default;

  /// Whether a regression's targets are centred as well as scaled.
  [[nodiscard]] virtual bool centers_targets() const { return true; }
  /// After a call on part of the rows there may be one on all, which can reuse what the first found out.
  virtual Estimator learn(const Dataset& data, const Target& target, const RunOptions& run) = 0;
};

struct Score {
  /// Accuracy, or R^2 averaged over the targets; by weight, if the rows have weights.
  double value = 0;
  /// For a regression: the root of the mean squared error, in the targets' units.
  std::optional<double> rmse;
  std::size_t rows = 0;
};

/// Learns how to prepare the problem's columns from `rows` alone. Adds what it leaves out to `notes`.
Preparation prepare(const Problem& problem, const features::Rows& rows, std::vector<std::string>& notes);

/// Learns from `rows`, which are those that `preparation` came from.
Model train(const Problem& problem, const features::Rows& rows, Preparation preparation, Learner& learner,
            const RunOptions& run);

Score score(const Model& model, const Examples& examples, const features::Rows& rows, const RunOptions& run);

/// Trains without a stratified `share` of the rows, and scores on those. Gives nothing if there are too few.
std::optional<Score> score_held_out(const Problem& problem, double share, std::uint64_t seed,
                                    Learner& learner, const RunOptions& run);

}  // namespace indwell::model
