#include "learn/model/fit.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "indwell/error.hpp"
#include "io/table/text.hpp"
#include "learn/features/preparation.hpp"
#include "learn/model/model.hpp"
#include "learn/network/split.hpp"

namespace indwell::model {
namespace {

using features::Rows;

constexpr std::size_t fewest_rows_to_split = 10;
/// An input that marks a missing number doubles that column's memory, which only a small table can spare.
constexpr std::size_t most_cells_to_mark = 1 << 23;
constexpr std::size_t most_effects = 32;

Matrix gather(const Table& table, std::span<const std::size_t> positions, std::span<const Scaling> scalings,
              const Rows& rows) {
  Matrix matrix(static_cast<std::int64_t>(rows.size()), std::ssize(positions));
  float* next = matrix.data();
  rows.for_each([&](std::size_t row) {
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const Scaling scaling = scalings.empty() ? Scaling() : scalings[i];
      *next++ =
          static_cast<float>((table.columns[positions[i]].number(row) - scaling.center) / scaling.scale);
    }
  });
  return matrix;
}

Scaling target_scaling(const Column& column, const Rows& rows, bool centered) {
  const Scaling measured = features::measure(column, rows);
  const Scaling scaling = centered ? measured : Scaling{0, std::abs(measured.center)};
  return {scaling.center, scaling.scale > 0 ? scaling.scale : 1};
}

/// Each target's value, or whether the row is of each class; of two classes, one says it all.
std::vector<features::Answer> answers_of(const Problem& problem) {
  const std::size_t labels = problem.target.labels.size();
  std::vector<features::Answer> answers;
  for (const std::size_t position : problem.examples.targets) {
    const std::vector<float>& values = problem.examples.table.columns[position].values;
    if (labels <= 2) answers.emplace_back([&values](std::size_t row) { return values[row]; });
    for (std::size_t label = 0; labels > 2 && label < labels; ++label)
      answers.emplace_back(
          [&values, label](std::size_t row) { return values[row] == static_cast<float>(label); });
  }
  answers.resize(std::min(answers.size(), most_effects));
  return answers;
}

}  // namespace

Preparation prepare(const Problem& problem, const Rows& rows, std::vector<std::string>& notes) {
  const Examples& examples = problem.examples;
  Preparation preparation{{},
                          examples.table.named,
                          static_cast<int>(examples.table.columns.size()),
                          {examples.targets.begin(), examples.targets.end()},
                          problem.missing};
  if (examples.weight) preparation.answer_positions.push_back(static_cast<int>(*examples.weight));

  const std::vector<features::Answer> answers = answers_of(problem);
  std::map<std::string, std::vector<std::string>> columns_by_remark;
  for (const std::size_t position : problem.candidates) {
    const Column& column = examples.table.columns[position];
    auto [feature, remark] = features::learn_feature(
        column, rows,
        {.most_categories = problem.most_categories,
         .insist = std::ranges::count(problem.categorical, position) > 0,
         .may_mark_missing = rows.size() * problem.candidates.size() <= most_cells_to_mark,
         .answers = answers});
    if (!remark.empty()) columns_by_remark[remark].push_back(column.name);
    if (!feature) continue;
    feature->position = static_cast<int>(position);
    preparation.features.push_back(std::move(*feature));
  }
  std::vector<std::string> remarks;
  remarks.reserve(columns_by_remark.size());
  for (const auto& [remark, names] : columns_by_remark)
    remarks.push_back(fmt::format("{} {}", remark, io::shown(names)));
  if (preparation.features.empty()) {
    throw InputError(fmt::format("{} has no column to learn from in {} ({}); add rows or columns",
                                 examples.table.source, io::counted(rows.size(), "row"),
                                 fmt::join(remarks, ", ")));
  }
  notes.insert(notes.end(), remarks.begin(), remarks.end());
  return preparation;
}

Model train(const Problem& problem, const Rows& rows, Preparation preparation, Learner& learner,
            const RunOptions& run) {
  const Examples& examples = problem.examples;
  const Table& table = examples.table;
  Target target = problem.target;
  if (target.task == Task::regress) {
    for (const std::size_t position : examples.targets)
      target.scalings.push_back(target_scaling(table.columns[position], rows, learner.centers_targets()));
  }
  Matrix inputs = features::Encoder(preparation, table, run).encode(rows);
  features::cross_fit_effects(preparation, table, rows, answers_of(problem), inputs);
  const Matrix targets = gather(table, examples.targets, target.scalings, rows);
  Matrix weights;
  if (examples.weight) {
    // With a mean of one, weights leave the penalties as strong as they are without them.
    const Scaling by_mean = target_scaling(table.columns[*examples.weight], rows, false);
    weights = gather(table, {&*examples.weight, 1}, {&by_mean, 1}, rows);
  }
  Estimator estimator = learner.learn({inputs, targets, weights}, target, run);
  return {std::move(preparation), std::move(target), std::move(estimator)};
}

Score score(const Model& model, const Examples& examples, const Rows& rows, const RunOptions& run) {
  const Table& table = examples.table;
  const std::vector<double> answers =
      predict_rows(model, features::Encoder(model.preparation, table, run), rows, false, run).values;
  const std::size_t outputs = examples.targets.size();
  const auto truth = [&](std::size_t row, std::size_t output) {
    return table.columns[examples.targets[output]].number(row);
  };
  // The weighted mean of `term(row, its answers)`.
  const auto mean = [&](auto term) {
    double sum = 0, total = 0;
    const double* answer = answers.data();
    rows.for_each([&](std::size_t row) {
      const double weight = examples.weight ? table.columns[*examples.weight].number(row) : 1;
      sum += weight * term(row, answer);
      total += weight;
      answer += outputs;
    });
    return sum / total;
  };

  if (model.target && model.target->task != Task::regress) {
    const double accuracy = mean([&](std::size_t row, const double* answer) {
      bool right = true;
      for (std::size_t i = 0; i < outputs; ++i) right &= answer[i] == truth(row, i);
      return right;
    });
    return {accuracy, std::nullopt, rows.size()};
  }
  double explained = 0, squared_error = 0;
  for (std::size_t i = 0; i < outputs; ++i) {
    const double center = mean([&](std::size_t row, const double*) { return truth(row, i); });
    const double variance =
        mean([&](std::size_t row, const double*) { return std::pow(truth(row, i) - center, 2); });
    const double error =
        mean([&](std::size_t row, const double* answer) { return std::pow(truth(row, i) - answer[i], 2); });
    explained += variance > 1e-30 * center * center ? 1 - error / variance : error == 0;
    squared_error += error;
  }
  const auto count = static_cast<double>(outputs);
  return {explained / count, std::sqrt(squared_error / count), rows.size()};
}

std::optional<Score> score_held_out(const Problem& problem, double share, std::uint64_t seed,
                                    Learner& learner, const RunOptions& run) {
  const Examples& examples = problem.examples;
  // Each class keeps a row for training, so classes of one row leave none to spare.
  if (examples.rows.size() < fewest_rows_to_split || examples.rows.size() < 2 * problem.target.labels.size())
    return std::nullopt;
  Rows training = examples.rows, held_out(examples.table.rows(), false);
  {
    const Loss loss =
        problem.target.task == Task::regress ? Loss::squared_error : Loss::softmax_cross_entropy;
    const network::Split split =
        network::split_rows(gather(examples.table, examples.targets, {}, examples.rows), loss, share, seed);
    auto next = split.rows.end() - split.validation_rows;
    std::int32_t position = 0;
    examples.rows.for_each([&](std::size_t row) {
      if (next == split.rows.end() || *next != position++) return;
      ++next;
      training.set(row, false);
      held_out.set(row, true);
    });
  }
  std::vector<std::string> ignored;
  return score(train(problem, training, prepare(problem, training, ignored), learner, run), examples,
               held_out, run);
}

}  // namespace indwell::model
