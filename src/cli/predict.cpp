#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "indwell/model.hpp"
#include "io/csv_writer.hpp"
#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

struct PredictArguments {
  Common common;
  std::string model, data, output = "-";
  PredictOptions options;
};

/// "prediction", then "prediction_NAME" for each further target, then "probability_LABEL".
std::vector<std::string> column_names(const Prediction& prediction, const Target& target) {
  const auto output_name = [&](std::size_t i) {
    return target.names.empty() ? std::to_string(i + 1) : target.names[i];
  };
  std::vector<std::string> names = {"prediction"};
  for (std::size_t i = 1; std::cmp_less(i, prediction.cols); ++i)
    names.push_back("prediction_" + output_name(i));
  for (std::size_t i = 0; std::cmp_less(i, prediction.probabilities.cols()); ++i) {
    names.push_back("probability_" + (target.task == Task::classify ? target.labels[i] : output_name(i)));
  }
  return names;
}

/// A network's answer has float32's digits, unless it is a small distance from a large centre.
bool needs_double(const Target& target, std::size_t output, double value) {
  return !target.scalings.empty() &&
         (std::abs(value) > 100 * target.scalings[output].scale || std::abs(value) > 1e7);
}

void write_csv(const Prediction& prediction, const Target& target, io::OutputFile& file) {
  std::vector<std::string> labels(target.labels.size());
  std::ranges::transform(target.labels, labels.begin(), io::csv_field);
  io::CsvWriter writer(file);
  for (const std::string& name : column_names(prediction, target)) writer.text(name);
  writer.end_row();
  auto value = prediction.values.begin();
  for (std::int64_t row = 0; row < prediction.rows; ++row) {
    for (std::size_t output = 0; std::cmp_less(output, prediction.cols); ++output, ++value) {
      if (target.task == Task::classify) {
        writer.field(labels[static_cast<std::size_t>(*value)]);
      } else if (needs_double(target, output, *value)) {
        writer.number(*value);
      } else {
        writer.number(static_cast<float>(*value));
      }
    }
    for (std::int64_t i = 0; i < prediction.probabilities.cols(); ++i)
      writer.number(prediction.probabilities(row, i));
    writer.end_row();
  }
  writer.finish();
}

/// The CSV's columns, by name.
Json columns_as_json(const Prediction& prediction, const Target& target) {
  const std::vector<std::string> names = column_names(prediction, target);
  Json columns = Json::object();
  for (std::int64_t i = 0; i < std::ssize(names); ++i) {
    Json& column = columns[names[static_cast<std::size_t>(i)]];
    for (std::int64_t row = 0; row < prediction.rows; ++row) {
      const bool is_answer = i < prediction.cols;
      const double value = is_answer ? prediction.values[static_cast<std::size_t>(row * prediction.cols + i)]
                                     : prediction.probabilities(row, i - prediction.cols);
      column.push_back(is_answer && target.task == Task::classify
                           ? Json(target.labels[static_cast<std::size_t>(value)])
                           : Json(value));
    }
  }
  return columns;
}

void predict(const PredictArguments& arguments) {
  refuse_to_replace(arguments.output, {arguments.model, arguments.data});
  io::OutputFile file(arguments.output);
  const Model model = Model::load(arguments.model);
  const Prediction prediction = model.predict_file(arguments.data, arguments.options, arguments.common.run);
  const Target target = model.target.value_or(Target());
  for (const std::string& note : prediction.notes) say("Note: " + note);
  const bool json_only = arguments.common.json && file.is_stdout();
  if (!json_only) write_csv(prediction, target, file);
  say(fmt::format("Predicted {} on {}", io::counted(static_cast<std::size_t>(prediction.rows), "row"),
                  prediction.device.name()));
  if (!arguments.common.json) return;
  Json report = {
      {"rows", prediction.rows}, {"device", prediction.device.name()}, {"notes", prediction.notes}};
  report[json_only ? "columns" : "output"] =
      json_only ? columns_as_json(prediction, target) : Json(arguments.output);
  print_json(report);
}

}  // namespace

void add_predict(Command program) {
  const auto arguments = std::make_shared<PredictArguments>();
  const Command command =
      program.subcommand("predict", "Apply a model to a table, and write its answers as CSV");
  command.option("MODEL", "", arguments->model, "A model file");
  command.option("DATA", "", arguments->data, "A table or .npy file, with or without the target; - is stdin");
  command.option("-o,--output", "FILE", arguments->output, "Default: stdout");
  command.flag("--probabilities", "Add a column for each class's probability",
               [arguments] { arguments->options.probabilities = true; });
  command.reading(arguments->options.read);
  command.common(arguments->common);
  command.action([arguments] { predict(*arguments); });
}

}  // namespace indwell::cli
