// Learns how each column becomes inputs.
#pragma once

#include <optional>
#include <string>

#include "indwell/model.hpp"
#include "learn/features/effects.hpp"
#include "learn/features/rows.hpp"

namespace indwell::features {

/// The mean and standard deviation of a column's numbers in `rows`. The scale is zero if they are all the
/// same.
Scaling measure(const Column& column, const Rows& rows, Bounds bounds = {});

struct FeatureOptions {
  /// For one column; zero means as many as suit the number of rows.
  std::size_t most_categories = 0;
  /// Keeps a column that looks like ids or free text.
  bool insist = false;
  bool may_mark_missing = true;
  /// For the effects of categories that are too many for an input each.
  std::span<const Answer> answers = {};
};

struct Learnt {
  /// Absent if there is nothing to learn from the column.
  std::optional<Feature> feature;
  /// Why it is absent, or what it leaves out, to be followed by the column's name.
  std::string remark;
};

/// Looks only at `rows`.
Learnt learn_feature(const Column& column, const Rows& rows, const FeatureOptions& options);

}  // namespace indwell::features
