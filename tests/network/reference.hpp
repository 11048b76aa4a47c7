// A network in float64, one row at a time, after the textbooks and PyTorch's manual. It shares nothing with
// the product but the order and the split of the rows.
#pragma once

#include <span>
#include <vector>

#include "indwell/network.hpp"

namespace indwell::reference {

using Values = std::vector<double>;

struct Model {
  explicit Model(const Network& network)
      : architecture(network.architecture),
        parameters(network.parameters.begin(), network.parameters.end()) {}

  /// The predicted values or probabilities.
  [[nodiscard]] Values predict(MatrixView features, std::int64_t row) const;
  /// Returns a row's weighted loss, and adds its derivatives to `gradient`.
  double differentiate(const Dataset& data, std::int64_t row, Values& gradient);

  Architecture architecture;
  Values parameters;
  /// Float32 may put a sum that is almost zero on either side of ReLU's kink. This takes all on the wrong
  /// side.
  bool misjudge_kinks = false;
  bool met_a_kink = false;
};

struct Fit {
  Values parameters, first_moment, second_moment;
  Values loss_curve, validation_scores;
  bool converged = false;
  bool met_a_kink = false;
};

Fit fit(Model model, const Dataset& data, const TrainingOptions& options);

}  // namespace indwell::reference
