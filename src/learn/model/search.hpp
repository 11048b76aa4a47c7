// Picks a network's activation and penalty by short cross-validated runs.
#pragma once

#include <span>

#include "indwell/network.hpp"

namespace indwell::model {

struct Recipe {
  Activation activation = Activation::relu;
  /// Half of this times the squared weights is added to the summed loss of all rows, so that more rows
  /// outweigh it.
  double penalty = 0;

  /// Puts the recipe into a network and the options for training it on so many `rows`.
  void apply(Network& network, TrainingOptions& options, std::int64_t rows) const;
};

/// The recipe with which `start` does best on rows that it did not train on. `data` is on the host.
Recipe choose_recipe(std::span<const Recipe> recipes, const Network& start, const Dataset& data,
                     const TrainingOptions& options, const RunOptions& run);

}  // namespace indwell::model
