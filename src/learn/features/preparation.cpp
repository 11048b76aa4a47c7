#include "learn/features/preparation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "indwell/error.hpp"
#include "io/table/columns.hpp"
#include "io/table/text.hpp"
#include "learn/features/categories.hpp"
#include "learn/features/ids.hpp"

namespace indwell::features {
namespace {

std::size_t count_missing(const Column& column, const Rows& rows) {
  std::size_t missing = 0;
  rows.for_each([&](std::size_t row) { missing += std::isnan(column.values[row]); });
  return missing;
}

/// The values that are present, thinned evenly to about 100,000.
std::vector<float> sample_values(const Column& column, const Rows& rows) {
  std::vector<float> sample;
  const std::size_t step = (rows.size() / 100'000) | 1;
  std::size_t wait = 1;
  rows.for_each([&](std::size_t row) {
    if (std::isnan(column.values[row]) || --wait > 0) return;
    sample.push_back(column.values[row]);
    wait = step;
  });
  return sample;
}

Learnt learn_number(const Column& column, const Rows& rows, std::size_t missing,
                    const FeatureOptions& options) {
  Feature feature{.name = column.name, .kind = column.kind, .scaling = measure(column, rows)};
  std::vector<float> sample = sample_values(column, rows);
  const Identifies identifies = identifies_rows(column, sample, rows.size() - missing);
  if (identifies == Identifies::surely) return {std::nullopt, "left out as ids:"};
  feature.marks_missing = missing > 0 && (feature.scaling.scale == 0 ||
                                          (options.may_mark_missing && 50 * missing >= rows.size()));
  if (feature.scaling.scale == 0) {
    if (missing == 0) return {std::nullopt, "left out as constant:"};
    feature.scaling.scale = std::max(std::abs(feature.scaling.center), 1.0);
  }
  const auto ranked = [&](std::size_t rank) {
    std::ranges::nth_element(sample, sample.begin() + static_cast<std::ptrdiff_t>(rank));
    return column.origin + sample[rank];
  };
  feature.fill = ranked(sample.size() / 2);
  if (identifies == Identifies::perhaps) return {feature, "kept, but if it only numbers the rows, --drop"};
  if (sample.size() < 50) return {feature, ""};

  // A few wild values, such as 99999999 for "unknown", would squeeze all the others into a point.
  const std::size_t tail = 1 + sample.size() / 200;
  const double low = ranked(tail), high = ranked(sample.size() - 1 - tail), range = high - low;
  if (range == 0 || feature.scaling.scale < 2 * range) return {feature, ""};
  feature.bounds = {low - range, high + range};
  feature.scaling = measure(column, rows, *feature.bounds);
  return {feature, "capped the extreme values of"};
}

Learnt learn_categories(const Column& column, const Rows& rows, std::size_t missing,
                        const FeatureOptions& options) {
  std::vector<Category> categories = count_categories(column, rows);
  const std::size_t present = rows.size() - missing, distinct = categories.size();
  if (distinct == 1 && categories[0].rows == rows.size()) return {std::nullopt, "left out as constant:"};

  // Each category costs four bytes a row, so a long table gets fewer.
  const std::size_t most = options.most_categories > 0
                               ? options.most_categories
                               : std::clamp<std::size_t>((1 << 23) / rows.size(), 64, 512);
  const bool mostly_unique = 2 * distinct > present && distinct > 8;
  if (!options.insist && (mostly_unique || distinct > most))
    std::erase_if(categories, [](const Category& category) { return category.rows < 3; });

  // The names of the commonest categories, or none if they say too little of the column.
  std::size_t covered = 0;
  const auto commonest = [&](std::size_t count) {
    std::vector<std::string> names;
    covered = 0;
    for (const Category& category : std::span(categories).first(std::min(count, categories.size()))) {
      covered += category.rows;
      names.push_back(category.name);
    }
    if (!options.insist && 4 * covered < present) names.clear();
    std::ranges::sort(names);
    return names;
  };
  Feature feature{.name = column.name, .kind = ColumnKind::text, .marks_missing = missing > 0};
  const bool overflows = categories.size() > most && options.most_categories == 0;
  const std::vector<std::string> recurring = overflows ? commonest(distinct) : std::vector<std::string>();
  if (!recurring.empty()) feature.effects = learn_effects(column, recurring, rows, options.answers);
  feature.categories = commonest(most);
  if (!feature.effects.empty())
    return {feature, "used each category's mean target for the many categories of"};
  if (feature.categories.empty())
    return {std::nullopt, recurring.empty() ? "left out as ids or free text:"
                                            : "left out as many categories that show no effect:"};
  return {feature, covered < present
                       ? fmt::format("kept only the {} commonest categories of", feature.categories.size())
                       : ""};
}

}  // namespace

Scaling measure(const Column& column, const Rows& rows, Bounds bounds) {
  // Sums about one of the values lose nothing to a large mean.
  double pivot = NAN, count = 0, sum = 0, squares = 0;
  rows.for_each([&](std::size_t row) {
    const double value =
        std::clamp<double>(column.values[row], bounds.lowest - column.origin, bounds.highest - column.origin);
    if (std::isnan(value)) return;
    if (count == 0) pivot = value;
    count += 1;
    sum += value - pivot;
    squares += (value - pivot) * (value - pivot);
  });
  const double mean = sum / count;
  return {column.origin + pivot + mean, std::sqrt(std::max(squares / count - mean * mean, 0.0))};
}

Learnt learn_feature(const Column& column, const Rows& rows, const FeatureOptions& options) {
  const std::size_t missing = count_missing(column, rows);
  if (missing == rows.size()) return {std::nullopt, "left out as empty:"};
  return column.kind == ColumnKind::text ? learn_categories(column, rows, missing, options)
                                         : learn_number(column, rows, missing, options);
}

}  // namespace indwell::features

namespace indwell {

int Feature::width() const {
  const std::size_t effect_count = effects.empty() ? 0 : effects.begin()->second.size();
  return (kind == ColumnKind::text ? static_cast<int>(categories.size() + effect_count) : 1) + marks_missing;
}

Preparation Preparation::identity(int count, const std::vector<std::string>& names) {
  if (!names.empty() && std::ssize(names) != count) {
    throw InputError(
        fmt::format("there are {} names for {} features; give one for each, or none", names.size(), count));
  }
  Preparation preparation{{}, !names.empty(), count, {}};
  for (int position = 0; position < count; ++position) {
    const auto i = static_cast<std::size_t>(position);
    preparation.features.push_back(
        {.name = names.empty() ? io::default_name(i) : names[i], .position = position});
  }
  return preparation;
}

bool Preparation::is_identity() const {
  return *this ==
         identity(static_cast<int>(features.size()), named ? feature_names() : std::vector<std::string>());
}

int Preparation::width() const {
  return std::transform_reduce(features.begin(), features.end(), 0, std::plus(),
                               std::mem_fn(&Feature::width));
}

std::vector<std::string> Preparation::feature_names() const {
  std::vector<std::string> names(features.size());
  std::ranges::transform(features, names.begin(), &Feature::name);
  return names;
}

}  // namespace indwell
