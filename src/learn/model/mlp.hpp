// Trains a network on a prepared table, and chooses the settings that the user left open.
#pragma once

#include <optional>
#include <vector>

#include "learn/model/fit.hpp"

namespace indwell::model {

struct MlpOptions {
  std::vector<int> hidden = {64, 32};
  Activation activation = Activation::relu;
  Initializer initializer = Initializer::glorot;
  bool bias = true;
  /// These are chosen if they are not set, and replace their namesakes in `training`.
  std::optional<Loss> loss;
  std::optional<int> epochs, batch_size, patience;
  std::optional<double> learning_rate, weight_decay, tolerance;
  TrainingOptions training = {
      .optimizer = Optimizer::adamw, .schedule = Schedule::cosine, .patience = TrainingOptions::never_stop};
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
};

}  // namespace indwell::model
