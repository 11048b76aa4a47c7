// The parts of `fit` that every kind of model shares.
#pragma once

#include <cstdint>
#include <string>

#include "cli/command.hpp"
#include "learn/model/fit.hpp"

namespace indwell::cli {

struct FitArguments {
  Common common;
  std::string data, test, output;
  model::ProblemOptions problem;
  double holdout = 0.2;
  std::uint64_t seed = 0;
};

/// What a kind of model says about its last run.
struct Training {
  Device device;
  /// As in "13-64-32-1, 40 epochs".
  std::string summary;
};

/// Adds the arguments, but for `reading` and `common`, which come last in the help.
void add_fit_arguments(Command command, FitArguments& arguments);

/// Reads, scores, trains, saves and reports. `finish(model, details)` runs before the model is saved: it
/// writes any further outputs, and adds to the JSON report.
void run_fit(const FitArguments& arguments, model::Learner& learner,
             const std::function<Training(const Model&, Json& details)>& finish);

void add_fit_mlp(Command fit);

}  // namespace indwell::cli
