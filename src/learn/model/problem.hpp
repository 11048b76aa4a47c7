// A training table, with the part that each column plays. Nothing here depends on the kind of estimator.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "indwell/model.hpp"
#include "learn/features/rows.hpp"

namespace indwell::model {

/// A column is given by its name, or its number from 1. An entry may list several, between commas.
struct ProblemOptions {
  /// The last column, if there are none.
  std::vector<std::string> targets = {};
  std::vector<std::string> weight = {}, drop = {}, categorical = {};
  /// `classify` with several targets means `multilabel`.
  std::optional<Task> task = {};
  std::size_t most_categories = 0;
  ReadOptions read = {};
};

/// A table whose rows have known answers.
struct Examples {
  Table table;
  /// Positions in the table. They hold numbers; for `classify`, positions in the labels, or -1 for another.
  std::vector<std::size_t> targets;
  std::optional<std::size_t> weight;
  /// Those that have every target.
  features::Rows rows;
};

struct Problem {
  Examples examples;
  /// Without its scalings, which depend on the rows that train.
  Target target;
  /// The columns that may become features, and those that must.
  std::vector<std::size_t> candidates, categorical;
  std::size_t most_categories = 0;
  /// The user's words for a missing value.
  std::vector<std::string> missing;
  /// What was left out, and why.
  std::vector<std::string> notes;
};

Problem read_problem(const std::filesystem::path& path, const ProblemOptions& options, const RunOptions& run);

/// Reads rows on which to score a model that has this preparation. Adds to the problem's notes.
Examples read_test(const std::filesystem::path& path, Problem& problem, const Preparation& preparation,
                   const ReadOptions& options, const RunOptions& run);

}  // namespace indwell::model
