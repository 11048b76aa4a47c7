#include "learn/features/effects.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "core/random.hpp"
#include "learn/features/categories.hpp"

namespace indwell::features {
namespace {

constexpr std::size_t folds = 10;

struct Tally {
  double count = 0, sum = 0;
};

/// A one-way analysis of variance, whose means are shrunk as far as their few rows call for.
class Analysis {
 public:
  Analysis(const Column& column, std::span<const std::string> categories, const Rows& rows,
           const Answer& answer)
      : column_(column),
        positions_(match_categories(column.words, categories)),
        totals_(categories.size()),
        parts_(categories.size()) {
    // Sums about one of the answers lose nothing to a large mean.
    double pivot = NAN, squares = 0;
    Tally all;
    rows.for_each([&](std::size_t row) {
      const int category = category_of(row);
      if (category == unseen) return;
      if (all.count == 0) pivot = answer(row);
      const double value = answer(row) - pivot;
      const auto i = static_cast<std::size_t>(category);
      for (Tally* tally : {&all, &totals_[i], &parts_[i][fold_of(row)]})
        *tally = {tally->count + 1, tally->sum + value};
      squares += value * value;
    });
    mean_ = all.sum / all.count;
    double between = 0;
    for (const Tally& total : totals_) between += total.count * std::pow(total.sum / total.count - mean_, 2);
    const auto groups = static_cast<double>(totals_.size());
    within_ = std::max(squares - all.count * mean_ * mean_ - between, 0.0) / (all.count - groups);
    between /= groups - 1;
    // Under chance, the two differ by a share of about sqrt(2 / groups).
    if (between > within_ * (1 + 4 * std::sqrt(2 / groups)))
      variance_ = (between - within_) * groups / all.count;
  }

  [[nodiscard]] bool beats_chance() const { return variance_ > 0; }
  [[nodiscard]] float effect(std::size_t category) const { return shrunk(totals_[category]); }

  /// The effect of the row's category, without the fold that holds the row.
  [[nodiscard]] float effect_apart_from(std::size_t row) const {
    const int category = category_of(row);
    if (category == unseen) return 0;
    const Tally total = totals_[static_cast<std::size_t>(category)],
                own = parts_[static_cast<std::size_t>(category)][fold_of(row)];
    return shrunk({total.count - own.count, total.sum - own.sum});
  }

 private:
  static std::size_t fold_of(std::size_t row) { return Random(0, Purpose::split).bits(row) % folds; }

  [[nodiscard]] int category_of(std::size_t row) const {
    return column_.values[row] >= 0 ? positions_[static_cast<std::size_t>(column_.values[row])] : unseen;
  }

  /// In standard deviations of the categories' true means.
  [[nodiscard]] float shrunk(Tally tally) const {
    if (!beats_chance() || tally.count == 0) return 0;
    return static_cast<float>((tally.sum - tally.count * mean_) / (tally.count + within_ / variance_) /
                              std::sqrt(variance_));
  }

  const Column& column_;
  std::vector<int> positions_;
  std::vector<Tally> totals_;
  std::vector<std::array<Tally, folds>> parts_;
  /// The answers' mean, their variance within a category, and the variance of the categories' true means.
  double mean_ = 0, within_ = 0, variance_ = 0;
};

}  // namespace

std::vector<std::string> names_in(const Effects& effects) {
  const auto names = std::views::keys(effects);
  return {names.begin(), names.end()};
}

Effects learn_effects(const Column& column, std::span<const std::string> categories, const Rows& rows,
                      std::span<const Answer> answers) {
  Effects effects;
  for (const std::string& name : categories) effects[name];
  const std::vector<std::string> names = names_in(effects);
  bool helps = false;
  for (const Answer& answer : answers) {
    const Analysis analysis(column, names, rows, answer);
    helps |= analysis.beats_chance();
    for (std::size_t i = 0; i < names.size(); ++i) effects[names[i]].push_back(analysis.effect(i));
  }
  return helps ? effects : Effects();
}

void cross_fit_effects(const Preparation& preparation, const Table& table, const Rows& rows,
                       std::span<const Answer> answers, Matrix& inputs) {
  std::int64_t start = 0;
  for (const Feature& feature : preparation.features) {
    std::int64_t input = start + std::ssize(feature.categories);
    start += feature.width();
    if (feature.effects.empty()) continue;
    const Column& column = table.columns[static_cast<std::size_t>(feature.position)];
    for (const Answer& answer : answers) {
      const Analysis analysis(column, names_in(feature.effects), rows, answer);
      std::int64_t next = 0;
      rows.for_each([&](std::size_t row) { inputs(next++, input) = analysis.effect_apart_from(row); });
      ++input;
    }
  }
}

}  // namespace indwell::features
