#include "learn/model/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "indwell/error.hpp"
#include "io/table/columns.hpp"
#include "learn/features/matching.hpp"
#include "learn/features/preparation.hpp"
#include "learn/model/target.hpp"

namespace indwell::model {
namespace {

using Positions = std::vector<std::size_t>;

bool contains(const Positions& positions, std::size_t position) {
  return std::ranges::find(positions, position) != positions.end();
}

/// Finds the columns that the user means. Numbers count the file's columns, index columns too.
class ColumnFinder {
 public:
  explicit ColumnFinder(const io::TableFile& file) : header_(file), indexes_(file.index_columns()) {}

  Positions find(const std::vector<std::string>& entries, std::string_view option) const {
    Positions positions;
    const auto add = [&](std::optional<std::size_t> position) {
      if (position && !contains(positions, *position)) positions.push_back(*position);
    };
    for (const std::string& entry : entries) {
      // A name may hold a comma.
      if (const auto whole = header_.find(entry)) {
        add(whole);
        continue;
      }
      for (const auto part : std::views::split(entry, ','))
        add(find_one(std::string(io::trim({part.begin(), part.end()})), option));
    }
    return positions;
  }

 private:
  [[nodiscard]] std::optional<std::size_t> find_one(const std::string& name, std::string_view option) const {
    if (const auto named = header_.find(name)) return named;
    const std::size_t count = indexes_ + header_.names.size();
    const double number =
        std::ranges::all_of(name, io::is_digit) ? io::parse_plain_number(name).value_or(0) : 0;
    if (number > static_cast<double>(indexes_) && number <= static_cast<double>(count))
      return static_cast<std::size_t>(number) - indexes_ - 1;
    if (indexes_ > 0 && (name == "Unnamed: 0" || (number >= 1 && number <= static_cast<double>(indexes_)))) {
      if (option == "--drop") return std::nullopt;
      throw InputError(
          fmt::format("column {} of {} has no name, so it is taken for an index; name it in the header", name,
                      header_.source));
    }
    throw InputError(fmt::format("{} has no column {} for {}; give a number from 1 to {}{}", header_.source,
                                 io::shown(name), option, count,
                                 header_.named ? ", or one of " + io::shown(header_.names)
                                               : ", as no header was found (--header yes insists on one)"));
  }

  features::Header header_;
  std::size_t indexes_;
};

void plan_weight(io::ColumnPlan& plan) {
  plan.insist_on(ColumnKind::number);
  plan.origin = 0;
}

/// Leaves out the rows that lack a target or weigh nothing.
void choose_rows(Examples& examples, std::vector<std::string>& notes) {
  const Table& table = examples.table;
  examples.rows = features::Rows(table.rows());
  for (const std::size_t position : examples.targets) {
    const Column& column = table.columns[position];
    for (std::size_t row = 0; row < column.values.size(); ++row) {
      if (std::isnan(column.values[row])) examples.rows.set(row, false);
    }
    if (examples.rows.size() == 0) {
      throw InputError(
          fmt::format("no row of {} has a value for the target {}; fill it in, or choose another --target",
                      table.source, io::shown(column.name)));
    }
  }
  if (const std::size_t missing = table.rows() - examples.rows.size(); missing > 0) {
    notes.push_back(
        fmt::format("left out {} of {} with no target", io::counted(missing, "row"), table.source));
  }
  if (!examples.weight) return;
  const Column& weights = table.columns[*examples.weight];
  features::Rows(examples.rows).for_each([&](std::size_t row) {
    if (weights.number(row) == 0) examples.rows.set(row, false);
    if (weights.number(row) >= 0) return;
    throw InputError(
        fmt::format("row {} of {} has a missing or negative weight in column {}; give a number from 0 up",
                    row + 1, table.source, io::shown(weights.name)));
  });
  if (examples.rows.size() == 0)
    throw InputError(fmt::format("every weight in {} is zero; at least one must be positive", table.source));
}

void note_labels_alike(Problem& problem) {
  std::map<std::string, std::string_view> seen;
  for (const std::string& label : problem.target.labels) {
    const auto [first, is_new] = seen.try_emplace(io::fold(label), label);
    if (is_new) continue;
    problem.notes.push_back(
        fmt::format("{} and {} are two classes, as both are common; if they are one, spell them alike",
                    io::shown(first->second), io::shown(label)));
    return;
  }
}

/// One mistyped target can spoil a regression, and cannot be capped as a feature's value is.
void note_wild_targets(Problem& problem) {
  const Examples& examples = problem.examples;
  const auto rows = static_cast<double>(examples.rows.size());
  for (const std::size_t position : examples.targets) {
    const Column& column = examples.table.columns[position];
    const Scaling spread = features::measure(column, examples.rows);
    std::size_t wildest = 0;
    double farthest = 0;
    examples.rows.for_each([&](std::size_t row) {
      if (const double distance = std::abs(column.number(row) - spread.center); distance > farthest)
        std::tie(wildest, farthest) = std::pair(row, distance);
    });
    // Such a row holds over a fifth of the variance.
    if (farthest <= spread.scale * std::sqrt(std::max(rows / 5, 16.0))) continue;
    problem.notes.push_back(
        fmt::format("the target {} is {:g} in row {}, so far from the rest that it sways the model; check it",
                    io::shown(column.name), column.number(wildest), wildest + 1));
  }
}

}  // namespace

Problem read_problem(const std::filesystem::path& path, const ProblemOptions& options,
                     const RunOptions& run) {
  io::TableFile file(path, options.read, run);
  const std::span<io::ColumnPlan> plans = file.plans();
  const ColumnFinder finder(file);
  const Positions weight = finder.find(options.weight, "--weight"),
                  dropped = finder.find(options.drop, "--drop");
  if (weight.size() > 1) throw InputError("--weight takes one column; give only one");

  Problem problem;
  Examples& examples = problem.examples;
  problem.most_categories = options.most_categories;
  problem.missing = options.read.missing;
  problem.categorical = finder.find(options.categorical, "--categorical");
  examples.targets = finder.find(options.targets, "--target");
  if (examples.targets.empty()) {
    // The last column that has no other part to play.
    std::size_t last = plans.size() - 1;
    while (last > 0 && (contains(weight, last) || contains(dropped, last))) --last;
    examples.targets = {last};
  }
  if (!weight.empty()) examples.weight = weight[0];

  for (std::size_t i = 0; i < plans.size(); ++i) {
    const bool is_target = contains(examples.targets, i);
    if (is_target + contains(weight, i) + contains(dropped, i) > 1) {
      throw InputError(
          fmt::format("column {} is in more than one of --target, --weight and --drop; keep it in one",
                      io::shown(plans[i].name)));
    }
    if (contains(problem.categorical, i)) plans[i].insist_on(ColumnKind::text);
    plans[i].wanted = !contains(dropped, i);
    if (is_target) plan_target(plans[i], options.task, examples.targets.size());
    if (i == examples.weight) plan_weight(plans[i]);
    if (plans[i].wanted && !is_target && i != examples.weight) problem.candidates.push_back(i);
  }
  examples.table = file.read();
  if (problem.candidates.empty()) {
    throw InputError(
        fmt::format("{} has no column to learn from, besides the target (it was read with {}); add one, or "
                    "pass --separator",
                    file.name(), examples.table.layout));
  }
  for (const std::size_t position : problem.categorical) {
    Column& column = examples.table.columns[position];
    if (column.kind != ColumnKind::text && contains(problem.candidates, position))
      column = io::to_words(column);
  }
  choose_rows(examples, problem.notes);
  problem.target = learn_target(examples, plans, options.task);
  note_labels_alike(problem);
  if (problem.target.task == Task::regress) note_wild_targets(problem);
  return problem;
}

Examples read_test(const std::filesystem::path& path, Problem& problem, const Preparation& preparation,
                   const ReadOptions& options, const RunOptions& run) {
  io::TableFile file(path, options, run, features::expect(preparation));
  features::plan_features(preparation, file);
  const features::Header header(file);
  const Examples& training = problem.examples;
  const auto find = [&](std::size_t position) {
    if (header.named && preparation.named) return header.find(training.table.columns[position].name);
    return std::ssize(header.names) == preparation.table_width ? std::optional(position) : std::nullopt;
  };

  Examples test;
  const bool classify = problem.target.task == Task::classify;
  for (const std::size_t position : training.targets) {
    const Column& column = training.table.columns[position];
    const std::optional<std::size_t> found = find(position);
    if (!found)
      throw InputError(fmt::format("{} is missing the target column {}, which a score needs; add it",
                                   file.name(), io::shown(column.name)));
    test.targets.push_back(*found);
    io::ColumnPlan& plan = file.plans()[*found];
    plan.insist_on(classify ? ColumnKind::text : column.kind);
    plan.known_words = problem.target.labels;
  }
  if (training.weight) test.weight = find(*training.weight);
  if (test.weight) plan_weight(file.plans()[*test.weight]);
  test.table = file.read();
  choose_rows(test, problem.notes);
  if (classify) {
    Column& labels = test.table.columns[test.targets[0]];
    number_labels(labels, problem.target.labels);
    const auto unseen = static_cast<std::size_t>(std::ranges::count(labels.values, -1.0F));
    if (unseen >= test.rows.size()) {
      throw InputError(fmt::format("{} has none of the training labels ({}); spell its labels the same way",
                                   file.name(), io::shown(problem.target.labels)));
    }
    if (unseen > 0)
      problem.notes.push_back(fmt::format("a label that training never saw counts as an error in {} of {}",
                                          io::counted(unseen, "row"), file.name()));
  }
  return test;
}

}  // namespace indwell::model
