#include "learn/features/matching.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "indwell/error.hpp"
#include "learn/features/effects.hpp"

namespace indwell::features {
namespace {

std::vector<std::string> names_of(const Table& table) {
  std::vector<std::string> names(table.columns.size());
  std::ranges::transform(table.columns, names.begin(), &Column::name);
  return names;
}

std::vector<std::size_t> match_by_name(const Preparation& preparation, const Header& header) {
  const std::vector<std::string> wanted = preparation.feature_names();
  const std::set<std::string_view> exact(wanted.begin(), wanted.end());
  std::vector<std::size_t> columns;
  std::vector<std::string> absent;
  for (const std::string& name : wanted) {
    const std::optional<std::size_t> column = header.find(name);
    // "X" cannot stand in for "x" if the model needs both.
    if (column && (header.names[*column] == name || !exact.contains(header.names[*column]))) {
      columns.push_back(*column);
    } else {
      absent.push_back(name);
    }
  }
  if (absent.empty()) return columns;
  throw InputError(fmt::format(
      "{} is missing the column{} {}, which the model needs; add {}, or correct the header, which has {}",
      header.source, absent.size() > 1 ? "s" : "", io::shown(absent), absent.size() > 1 ? "them" : "it",
      io::shown(header.names)));
}

std::vector<std::size_t> match_by_position(const Preparation& preparation, const Header& header) {
  const std::vector<int>& answers = preparation.answer_positions;
  const auto count = std::ssize(header.names),
             without_answers = preparation.table_width - std::ssize(answers);
  if (count != preparation.table_width && count != without_answers &&
      count != std::ssize(preparation.features)) {
    throw InputError(
        fmt::format("{} has {}, but the model needs {}{}; give the training data's columns, in order{}",
                    header.source, io::counted(header.names.size(), "column"), without_answers,
                    answers.empty() ? "" : fmt::format(", or {} with the target", preparation.table_width),
                    preparation.named ? ", or add a header" : ""));
  }
  std::vector<std::size_t> columns;
  for (const Feature& feature : preparation.features) {
    const auto before = std::ranges::count_if(answers, [&](int answer) { return answer < feature.position; });
    const auto column = count == preparation.table_width ? feature.position
                        : count == without_answers       ? feature.position - before
                                                         : std::ssize(columns);
    columns.push_back(static_cast<std::size_t>(column));
  }
  return columns;
}

}  // namespace

Header::Header(std::vector<std::string> column_names, bool has_names, std::string table_source)
    : names(std::move(column_names)), named(has_names), source(std::move(table_source)) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto [entry, is_new] = by_name_.try_emplace(names[i], i); !is_new) entry->second.reset();
    if (const auto [entry, is_new] = by_key_.try_emplace(io::name_key(names[i]), i); !is_new)
      entry->second.reset();
  }
}

Header::Header(const Table& table) : Header(names_of(table), table.named, table.source) {}

std::optional<std::size_t> Header::find(const std::string& name) const {
  if (const auto exact = by_name_.find(name); exact != by_name_.end()) {
    if (exact->second) return exact->second;
    throw InputError(
        fmt::format("{} has several columns called {}; rename all but one", source, io::shown(name)));
  }
  const auto similar = by_key_.find(io::name_key(name));
  const std::optional<std::size_t> column = similar == by_key_.end() ? std::nullopt : similar->second;
  if (!column) return std::nullopt;
  // Between digits, punctuation counts: "x1.5" is not "x15".
  const auto digits = [](const std::string& text) {
    std::string runs;
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (io::is_digit(text[i])) runs += (i > 0 && io::is_digit(text[i - 1]) ? "" : " ") + text.substr(i, 1);
    }
    return runs;
  };
  return digits(name) == digits(names[*column]) ? column : std::nullopt;
}

std::vector<std::size_t> match_features(const Preparation& preparation, const Header& header) {
  return preparation.named && header.named ? match_by_name(preparation, header)
                                           : match_by_position(preparation, header);
}

void plan_features(const Preparation& preparation, io::TableFile& file) {
  const std::vector<std::size_t> columns = match_features(preparation, Header(file));
  for (io::ColumnPlan& plan : file.plans()) plan.wanted = false;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Feature& feature = preparation.features[i];
    io::ColumnPlan& plan = file.plans()[columns[i]];
    plan.insist_on(feature.kind);
    // A row's answer then does not depend on the rows around it.
    plan.origin = feature.scaling.center;
    plan.known_words = feature.effects.empty() ? feature.categories : names_in(feature.effects);
  }
}

io::Expectation expect(const Preparation& preparation) {
  const auto width = static_cast<std::size_t>(preparation.table_width);
  io::Expectation expected{
      .names = {},
      .header = preparation.named,
      .widths = {width, width - preparation.answer_positions.size(), preparation.features.size()}};
  if (preparation.named) expected.names = preparation.feature_names();
  for (const Feature& feature : preparation.features)
    expected.categories.insert(feature.categories.begin(), feature.categories.end());
  return expected;
}

}  // namespace indwell::features
