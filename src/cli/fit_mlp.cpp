#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/fit.hpp"
#include "io/csv_writer.hpp"
#include "io/table/text.hpp"
#include "learn/model/mlp.hpp"

namespace indwell::cli {
namespace {

struct MlpArguments {
  FitArguments fit;
  model::MlpOptions mlp;
  std::string loss_curve;
};

template <class Enum>
std::string choices(Enum usual) {
  return fmt::format("{} (default: {})", fmt::join(names_of(usual), ", "), name_of(usual));
}

void add_network_options(Command command, model::MlpOptions& mlp) {
  command.heading("The network");
  command.option("--hidden", "WIDTHS", mlp.hidden,
                 fmt::format("Hidden layers, or none (default: {})", fmt::join(mlp.hidden, ",")));
  command.option("--activation", "NAME", mlp.activation,
                 fmt::format("{} (default: relu or gelu, whichever does better)",
                             fmt::join(names_of(Activation{}), ", ")));
  command.option("--loss", "NAME", mlp.loss,
                 fmt::format("{} (default: from the task)", fmt::join(names_of(Loss{}), ", ")));
  command.option("--init", "NAME", mlp.initializer, choices(mlp.initializer));
  command.flag("--no-bias", "Keep the biases at zero", [&] { mlp.bias = false; });
}

void add_training_options(Command command, model::MlpOptions& mlp) {
  TrainingOptions& training = mlp.training;
  const auto number = [&](const char* name, auto& value, std::string_view help) {
    const bool whole = std::is_integral_v<std::remove_cvref_t<decltype(value)>>;
    command.option(name, whole ? "N" : "X", value, fmt::format("{} (default: {})", help, value));
  };
  command.heading("Training");
  command.option("--epochs", "N", mlp.epochs, "Default: from the data");
  command.option("--batch-size", "N", mlp.batch_size, "Default: from the number of rows");
  command.flag("--no-shuffle", "Take the rows in the file's order", [&] { training.shuffle = false; });
  command.option("--optimizer", "NAME", training.optimizer, choices(training.optimizer));
  command.option("--lr,--learning-rate", "X", mlp.learning_rate,
                 "Default: from the optimizer and the network");
  number("--momentum", training.momentum, "For momentum, nesterov and rmsprop");
  number("--rms-decay", training.rms_decay, "For rmsprop");
  number("--beta1", training.beta1, "For adam, adamw and nadam");
  number("--beta2", training.beta2, "For adam, adamw and nadam");
  number("--epsilon", training.epsilon, "For rmsprop and the adams");
  command.option("--l2", "X", mlp.l2, "The penalty on squared weights (default: from the data)");
  number("--weight-decay", training.weight_decay, "For adamw");
  command.option("--schedule", "NAME", training.schedule, choices(training.schedule));
  number("--min-learning-rate", training.min_learning_rate, "Where a cosine ends");
  number("--restart-period", training.restart_period, "Epochs until the first warm restart");
  number("--restart-growth", training.restart_growth, "Each period's length over the last");
  number("--decay-power", training.decay_power, "For inverse-scaling");
  command.heading("Stopping early (off, unless one of these is given)");
  command.option("--patience", "N", mlp.patience, "Epochs without improvement to allow (default: 10)");
  command.option("--tolerance", "X", mlp.tolerance, "The least improvement that counts (default: 0.0001)");
  command.option("--validation-fraction", "SHARE", training.validation_fraction,
                 "Watch the score on this share of the rows, not the loss");
}

void write_loss_curve(const FitReport& report, io::OutputFile& file) {
  const bool validated = !report.validation_scores.empty();
  io::CsvWriter writer(file);
  writer.field(validated ? "epoch,loss,validation_score" : "epoch,loss");
  writer.end_row();
  for (std::size_t epoch = 0; epoch < report.loss_curve.size(); ++epoch) {
    writer.field(std::to_string(epoch + 1));
    writer.number(report.loss_curve[epoch]);
    if (validated) writer.number(report.validation_scores[epoch]);
    writer.end_row();
  }
  writer.finish();
}

void fit_mlp(MlpArguments& arguments) {
  arguments.mlp.training.seed = arguments.fit.seed;
  model::MlpLearner learner(arguments.mlp);
  std::optional<io::OutputFile> curve;
  if (!arguments.loss_curve.empty()) {
    refuse_to_replace(arguments.loss_curve, {arguments.fit.data, arguments.fit.test, arguments.fit.output});
    if (curve.emplace(arguments.loss_curve).is_stdout())
      throw InputError(
          "standard output is for the report; give --loss-curve a file, or use --json, which has the curve");
  }
  run_fit(arguments.fit, learner, [&](const Model& fitted, Json& details) {
    const FitReport& report = learner.report;
    const TrainingOptions& settings = learner.settings;
    const Architecture& architecture = std::get<Network>(fitted.estimator).architecture;
    const std::vector<int>& widths = architecture.widths;
    if (curve) write_loss_curve(report, *curve);
    details.update({{"widths", widths},
                    {"activation", name_of(architecture.activation)},
                    {"epochs", report.loss_curve.size()},
                    {"batch_size", settings.batch_size},
                    {"learning_rate", settings.learning_rate},
                    {"l2", settings.l2},
                    {"stopped_early", report.converged},
                    {"loss_curve", report.loss_curve}});
    return Training{report.device,
                    fmt::format("{} network {}, {}, loss {:.4g}", name_of(architecture.activation),
                                fmt::join(widths, "-"), io::counted(report.loss_curve.size(), "epoch"),
                                report.loss_curve.back())};
  });
}

}  // namespace

void add_fit_mlp(Command fit) {
  const auto arguments = std::make_shared<MlpArguments>();
  const Command command = fit.subcommand("mlp", "A neural network");
  add_fit_arguments(command, arguments->fit);
  command.option("--loss-curve", "FILE", arguments->loss_curve, "Write each epoch's loss as CSV");
  add_network_options(command, arguments->mlp);
  add_training_options(command, arguments->mlp);
  command.reading(arguments->fit.problem.read);
  command.common(arguments->fit.common);
  command.action([arguments] { fit_mlp(*arguments); });
}

}  // namespace indwell::cli
