#include "learn/model/target.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "indwell/error.hpp"
#include "io/table/columns.hpp"
#include "learn/features/categories.hpp"

namespace indwell::model {
namespace {

/// Whole numbers with no more different values than this could be classes.
constexpr std::size_t few_values = 50;
constexpr std::size_t most_classes = 10'000;

[[noreturn]] void refuse(const Column& column, std::string_view problem) {
  throw InputError(fmt::format("the target {} {}", io::shown(column.name), problem));
}

/// A number column's different values, if there are at most `most`; otherwise one more than that.
std::vector<double> distinct_numbers(const Column& column, const features::Rows& rows, std::size_t most) {
  std::set<double> distinct;
  rows.for_each([&](std::size_t row) {
    if (distinct.size() <= most) distinct.insert(column.number(row));
  });
  return {distinct.begin(), distinct.end()};
}

Task guess_task(const Column& numbers, const features::Rows& rows) {
  const std::vector<double> values = distinct_numbers(numbers, rows, few_values);
  if (values.size() <= 2) return Task::classify;
  const bool whole = std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
  const bool seldom_repeat = values.size() > 10 && 2 * values.size() > rows.size();
  if (!whole || values.size() > few_values || seldom_repeat) return Task::regress;
  refuse(numbers, fmt::format("has {} different whole numbers, which could be classes or amounts; pass "
                              "--task classify or --task regress",
                              values.size()));
}

LabelType type_of(std::span<const std::string> labels) {
  const auto all = [&](auto test) { return std::ranges::all_of(labels, test); };
  const auto is_integer = [](const std::string& label) {
    const std::optional<double> number = io::parse_plain_number(label);
    return number && std::abs(*number) < 0x1p53 &&
           label == fmt::to_string(static_cast<std::int64_t>(*number));
  };
  if (all([](const std::string& label) { return io::spells(label, "true") || io::spells(label, "false"); }))
    return LabelType::boolean;
  if (all(is_integer)) return LabelType::integer;
  // "007" is a code, which a number would spell differently.
  const auto is_real = [&](const std::string& label) {
    return is_integer(label) || (io::parse_plain_number(label) && label.find('.') != std::string::npos);
  };
  return all(is_real) ? LabelType::real : LabelType::text;
}

std::vector<std::string> learn_labels(const Column& words, const features::Rows& rows) {
  std::vector<std::string> labels;
  for (features::Category& category : features::count_categories(words, rows))
    labels.push_back(std::move(category.name));
  if (labels.size() == 1)
    refuse(words,
           fmt::format(
               "is {} wherever it is not missing; give data with at least two classes, or another --target",
               io::shown(labels)));
  if (labels.size() > most_classes || (labels.size() > few_values && 2 * labels.size() > rows.size())) {
    refuse(words, fmt::format("has {} different values in {} rows, too many for classes; choose another "
                              "--target, or --task regress for amounts",
                              labels.size(), rows.size()));
  }
  std::ranges::sort(labels);
  const auto number = [](const std::string& label) { return io::parse_plain_number(label); };
  if (std::ranges::all_of(labels, [&](const std::string& label) { return number(label).has_value(); }))
    std::ranges::stable_sort(labels, {}, number);
  return labels;
}

/// Several targets are amounts, unless each is 0 or 1.
Task learn_several(const Examples& examples, std::optional<Task> task) {
  if (task == Task::regress) return Task::regress;
  for (const std::size_t position : examples.targets) {
    const Column& column = examples.table.columns[position];
    const std::vector<double> values = distinct_numbers(column, examples.rows, 2);
    if (std::ranges::all_of(values, [](double value) { return value == 0 || value == 1; })) continue;
    if (task)
      refuse(column,
             "has values other than 0 and 1, so it cannot be one of several labels; classify one target at a "
             "time");
    return Task::regress;
  }
  return Task::multilabel;
}

}  // namespace

void plan_target(io::ColumnPlan& plan, std::optional<Task> task, std::size_t target_count) {
  if (task == Task::regress || target_count > 1) {
    if (plan.kind != ColumnKind::date) plan.insist_on(ColumnKind::number);
  } else {
    plan.keep_spelling = task == Task::classify || plan.distinct <= few_values;
  }
}

void number_labels(Column& column, std::span<const std::string> labels) {
  if (column.kind != ColumnKind::text) column = io::to_words(column);
  const std::vector<int> positions = features::match_categories(column.words, labels);
  for (float& value : column.values) {
    if (value >= 0) value = static_cast<float>(positions[static_cast<std::size_t>(value)]);
  }
  column.kind = ColumnKind::number;
  column.words.clear();
}

Target learn_target(Examples& examples, std::span<const io::ColumnPlan> plans, std::optional<Task> task) {
  Target target;
  for (const std::size_t position : examples.targets)
    target.names.push_back(examples.table.columns[position].name);
  if (examples.targets.size() > 1) {
    target.task = learn_several(examples, task);
    return target;
  }

  Column& column = examples.table.columns[examples.targets[0]];
  const io::ColumnPlan& plan = plans[examples.targets[0]];
  target.task = task.value_or(Task::classify);
  if (!task && plan.kind != ColumnKind::text) {
    const ColumnKind kind = plan.kind.value_or(ColumnKind::number);
    Column numbers = column.kind == ColumnKind::text
                         ? io::to_numbers(column, kind, plan.format, examples.table.source)
                         : column;
    target.task = guess_task(numbers, examples.rows);
    if (target.task == Task::regress) column = std::move(numbers);
  }
  if (target.task == Task::classify) {
    if (column.kind != ColumnKind::text) column = io::to_words(column);
    target.labels = learn_labels(column, examples.rows);
    target.label_type = type_of(target.labels);
    number_labels(column, target.labels);
  }
  return target;
}

}  // namespace indwell::model
