// Trains a network on a prepared table, and chooses the settings that the user left open.
#pragma once

#include <optional>
#include <vector>

#include "learn/model/fit.hpp"
#include "learn/model/search.hpp"

namespace indwell::model {

struct MlpOptions {
  std::vector<int> hidden = {64, 32};
  Initializer initializer = Initializer::glorot;
  bool bias = true;
  /// These are chosen if they are not set, and replace their namesakes in `training`.
  std::optional<Activation> activation;
  std::optional<Loss> loss;
  std::optional<int> epochs, batch_size, patience;
  std::optional<double> learning_rate, l2, tolerance;
  TrainingOptions training = {
      .optimizer = Optimizer::adamw, .weight_decay = 0.05, .schedule = Schedule::cosine};
};

class MlpLearner final : public Learner {
 public:
  /// Refuses bad settings at once.
  explicit MlpLearner(MlpOptions options);

  [[nodiscard]] bool centers_targets() const override { return options_.loss != Loss::poisson; }
  Estimator learn(const Dataset& data, const Target& target, const RunOptions& run) override;

  /// Of the latest run.
  TrainingOptions settings;
  FitReport report;

 private:
  MlpOptions options_;
  /// Once the first run has chosen it.
  std::optional<Recipe> recipe_;
};

}  // namespace indwell::model
