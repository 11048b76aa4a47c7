#include "cli/fit.hpp"

#include <fmt/ranges.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "core/placement.hpp"
#include "io/file.hpp"
#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

namespace fs = std::filesystem;

/// The table's name in this folder, numbered if need be: nothing is replaced that the user did not name.
std::string default_output(const std::string& data) {
  const std::string stem =
      data == "-" || data.starts_with("/dev/") ? "model" : fs::path(data).stem().string();
  std::string name = stem + ".safetensors";
  std::error_code ignored;
  for (int number = 2; fs::exists(fs::symlink_status(name, ignored)); ++number)
    name = fmt::format("{}-{}.safetensors", stem, number);
  return name;
}

void say_what_was_read(const model::Problem& problem, const Preparation& preparation) {
  const Table& table = problem.examples.table;
  const Target& target = problem.target;
  say(fmt::format("Read {} and {} from {} ({})", io::counted(table.rows(), "row"),
                  io::counted(table.columns.size(), "column"), table.source, table.layout));
  say(fmt::format("Target: {}, {}", io::shown(target.names),
                  target.task == Task::classify  ? fmt::format("classification into {} classes: {}",
                                                               target.labels.size(), io::shown(target.labels))
                  : target.task == Task::regress ? "regression"
                                                 : "classification with several labels a row"));
  std::vector<std::string> kinds;
  for (const ColumnKind kind : {ColumnKind::number, ColumnKind::date, ColumnKind::text}) {
    std::vector<std::string> names;
    for (const Feature& feature : preparation.features) {
      if (feature.kind == kind) names.push_back(feature.name);
    }
    if (kind == ColumnKind::number && !names.empty())
      kinds.push_back(fmt::format("{} numeric", names.size()));
    if (kind != ColumnKind::number && !names.empty())
      kinds.push_back(fmt::format("{} {} ({})", names.size(),
                                  kind == ColumnKind::date ? "of dates" : "categorical", io::shown(names)));
  }
  say(fmt::format("Features: {}, making {}", fmt::join(kinds, ", "),
                  io::counted(static_cast<std::size_t>(preparation.width()), "input")));
  for (const std::string& note : problem.notes) say("Note: " + note);
}

Json describe(const model::Problem& problem, const Model& fitted, const std::optional<model::Score>& score,
              bool from_test) {
  const Target& target = problem.target;
  return {{"rows", problem.examples.rows.size()},
          {"columns", problem.examples.table.columns.size()},
          {"features", fitted.preparation.feature_names()},
          {"targets", target.names},
          {"task", name_of(target.task)},
          {"labels", target.labels},
          {"metric", target.task == Task::regress ? "r2" : "accuracy"},
          {"score", score ? Json(score->value) : Json()},
          {"rmse", score && score->rmse ? Json(*score->rmse) : Json()},
          {"scored_on", score ? Json(from_test ? "test" : "holdout") : Json()},
          {"scored_rows", score ? score->rows : 0},
          {"notes", problem.notes}};
}

std::string score_line(const std::optional<model::Score>& score, const FitArguments& arguments) {
  if (!score)
    return fmt::format(
        "No score, as {}; --test FILE gives one",
        arguments.holdout > 0 ? "there are too few rows to hold some out" : "no rows were held out");
  const std::string figures = score->rmse
                                  ? fmt::format("R^2 {:.4f} (RMSE {:.5g})", score->value, *score->rmse)
                                  : fmt::format("Accuracy {:.4f}", score->value);
  return fmt::format("{} on {}", figures,
                     io::counted(score->rows, arguments.test.empty() ? "held-out row" : "test row"));
}

}  // namespace

void add_fit_arguments(Command command, FitArguments& arguments) {
  model::ProblemOptions& problem = arguments.problem;
  command.option("TRAIN", "", arguments.data, "A table or .npy file; - is stdin");
  command.option("-o,--output", "MODEL", arguments.output, "Default: a new file here, named after the table");
  command.option("--target", "COLUMNS", problem.targets,
                 "Names, or numbers from 1, between commas (default: the last)");
  command.custom("--task", "TASK", "classify or regress (default: from the target's values)",
                 [&](const std::string& text) {
                   problem.task =
                       parse_choice(text, spelt("classify", "regress")) == 0 ? Task::classify : Task::regress;
                 });
  command.option("--drop", "COLUMNS", problem.drop, "Columns to ignore");
  command.option("--categorical", "COLUMNS", problem.categorical,
                 "Columns of categories, whatever they look like");
  command.option("--max-categories", "N", problem.most_categories,
                 "The most that one column keeps (default: 64 to 512)");
  command.option("--weight", "COLUMN", problem.weight, "The column of each row's weight");
  command.option("--test", "FILE", arguments.test, "Score on this table, instead of on held-out rows");
  command.custom("--holdout", "SHARE", "The rows held out for the score (default: 0.2); 0 skips the score",
                 [&](const std::string& text) {
                   parse(text, arguments.holdout);
                   if (!(arguments.holdout >= 0) || arguments.holdout > 0.9)
                     throw InputError("a share from 0 to 0.9");
                 });
  command.option("--seed", "N", arguments.seed, "Default: 0");
}

void run_fit(const FitArguments& arguments, model::Learner& learner,
             const std::function<Training(const Model&, Json&)>& finish) {
  const auto start = std::chrono::steady_clock::now();
  const RunOptions& run = arguments.common.run;
  const std::string output = arguments.output.empty() ? default_output(arguments.data) : arguments.output;
  refuse_to_replace(output, {arguments.data, arguments.test});
  io::OutputFile file(output);
  if (arguments.common.json && file.is_stdout())
    throw InputError("--json and the model cannot share standard output; pass -o FILE");
  // A GPU that cannot be used is refused before a long read.
  choose_device(run.device, {}, {});

  model::Problem problem = model::read_problem(arguments.data, arguments.problem, run);
  const features::Rows& rows = problem.examples.rows;
  Preparation preparation = model::prepare(problem, rows, problem.notes);
  std::optional<model::Examples> test;
  if (!arguments.test.empty())
    test = model::read_test(arguments.test, problem, preparation, arguments.problem.read, run);
  if (std::error_code ignored; test && fs::equivalent(arguments.data, arguments.test, ignored))
    problem.notes.emplace_back("--test is the training table, so the score says nothing about new rows");
  say_what_was_read(problem, preparation);

  std::optional<model::Score> score;
  if (!test && arguments.holdout > 0) {
    say(fmt::format("Training with {:g}% of the rows held out, for a score", 100 * arguments.holdout));
    score = model::score_held_out(problem, arguments.holdout, arguments.seed, learner,
                                  ProgressBar("Scoring").watch(run));
  }
  say(fmt::format("{} on all {}", score ? "Refitting" : "Training", io::counted(rows.size(), "row")));
  const Model fitted =
      model::train(problem, rows, std::move(preparation), learner, ProgressBar("Training").watch(run));
  if (test) score = model::score(fitted, *test, test->rows, run);

  Json report = describe(problem, fitted, score, test.has_value());
  file.write(fitted.to_bytes());
  const Training training = finish(fitted, report);
  file.commit();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (arguments.common.json) {
    report.update({{"device", training.device.name()}, {"seconds", seconds.count()}, {"model", output}});
    return print_json(report);
  }
  const auto tell = file.is_stdout() ? say : print;
  tell(score_line(score, arguments));
  tell(fmt::format("Saved {} ({}; {:.2f} s on {})", output, training.summary, seconds.count(),
                   training.device.name()));
}

void add_fit(Command program) { add_fit_mlp(program.subcommand("fit", "Train a model on a table")); }

}  // namespace indwell::cli
