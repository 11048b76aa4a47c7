#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/matmul_job.hpp"
#include "core/placement.hpp"
#include "io/table/text.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::cli {
namespace {

constexpr int most_decimals = 60;

/// Refuses what is wrong whatever the files hold, and gives the output's format.
io::ArrayFormat check_arguments(const MatmulArguments& arguments) {
  if (!arguments.output && !arguments.expected)
    throw UsageError(
        "the product would go nowhere; give -o FILE (- for standard output), or --check EXPECTED");
  if (arguments.beta.value_or(0) != 0 && !arguments.start)
    throw UsageError("--beta scales a matrix that is added to the product; name it with --add FILE");
  if (std::ranges::count(arguments.inputs(), "-") > 1)
    throw UsageError("only one matrix can come from standard input; name files for the others");
  if (const auto format = io::format_for(arguments.output.value_or(""))) return *format;
  throw UsageError(fmt::format("{} is in no format that matmul writes; end its name in .npy or .raw",
                               arguments.output.value_or("")));
}

/// The check's outcome, as a line and for the JSON report.
struct Outcome {
  bool passed = false;
  std::string line, remedy;
  Json details;
};

Outcome wrong_shape(const MatmulJob& job, const io::Array<double>& expected) {
  return {.line = fmt::format("FAIL: the product is {}, but {} is {}", io::shown(job.shape()), expected.name,
                              io::shown(expected.shape)),
          .remedy = "check the files' order, and any --transpose-a or --transpose-b",
          .details = {{"passed", false}, {"expected_shape", expected.shape}}};
}

/// JSON has no infinity or NaN.
Json number_or_word(double value) {
  return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
}

Outcome describe(const product::Verdict& verdict, const MatmulJob& job, const io::Array<double>& expected) {
  const auto& [place, result, wanted, error, bound] = verdict.largest;
  const bool passed = verdict.wrong == 0;
  const std::int64_t values = job.result().batch * job.result().rows * job.result().cols;
  std::string line =
      passed ? "PASS: "
             : fmt::format("FAIL: {} of {} beyond the bound; ", verdict.wrong, io::counted(values, "value"));
  line += fmt::format("largest error {:.3g}", error);
  if (error > 0) {
    line += fmt::format(
        " at {}row {}, column {} (got {}, expected {:.9g}, bound {:.3g})",
        job.shape().size() == 3 || job.result().batch > 1 ? fmt::format("matrix {}, ", place[0] + 1) : "",
        place[1] + 1, place[2] + 1, static_cast<float>(result), wanted, bound);
  }
  if (verdict.taken_as_rounded)
    line += fmt::format("; {} looks rounded, and the bound allows for that", expected.name);
  const bool may_be_rounded = expected.digits && !expected.digits->fractions && error <= 0.5;
  return {passed,
          line,
          may_be_rounded ? "if its whole numbers are rounded, say so with --decimals 0"
                         : "check that it belongs to these inputs and options",
          {{"passed", passed},
           {"expected_shape", expected.shape},
           {"wrong_values", verdict.wrong},
           {"largest_error", number_or_word(error)},
           {"bound", bound},
           {"matrix", place[0] + 1},
           {"row", place[1] + 1},
           {"column", place[2] + 1},
           {"result", number_or_word(result)},
           {"expected", number_or_word(wanted)}}};
}

void run_matmul(const MatmulArguments& arguments) {
  const io::ArrayFormat format = check_arguments(arguments);
  const Common& common = arguments.common;
  std::optional<io::OutputFile> output;
  if (arguments.output) {
    output.emplace(*arguments.output);
    refuse_to_replace(*arguments.output, arguments.inputs());
  }
  const bool stdout_is_taken = output && output->is_stdout();
  if (common.json && stdout_is_taken)
    throw UsageError("--json and the product cannot share standard output; pass -o FILE");
  if (common.run.device.is_cuda()) choose_device(common.run.device, {}, {});

  MatmulJob job(arguments);
  for (const std::string& note : job.notes()) say("Note: " + note);
  if (output && format == io::ArrayFormat::raw && job.result().batch != 1)
    throw InputError(
        fmt::format("the product is {}, and a .raw file holds one matrix; write it to a .npy file",
                    io::shown(job.shape())));
  std::optional<io::Array<double>> expected;
  if (arguments.expected) expected = io::read_array<double>(*arguments.expected, common.run);

  Json report{{"shape", job.shape()}, {"depth", job.depth()}, {"precision", name_of(arguments.precision)},
              {"device", nullptr},    {"time_ms", nullptr},   {"output", nullptr},
              {"notes", job.notes()}, {"check", nullptr}};
  std::optional<Outcome> outcome;
  if (expected && !job.fits(*expected)) {
    outcome = wrong_shape(job, *expected);
  } else {
    job.allocate();
    Device device;
    const double milliseconds = 1e3 * measure::seconds_of([&] { device = job.multiply(); });
    if (output) io::write_array(*output, format, job.result(), job.shape(), arguments.decimals, common.run);
    if (expected) outcome = describe(job.check(*expected), job, *expected);
    report.update({{"device", device.name()},
                   {"time_ms", milliseconds},
                   {"output", arguments.output ? Json(*arguments.output) : Json()}});
    if (!common.json) {
      say(fmt::format("Multiplied on {} in {:.2f} ms{}", device.name(), milliseconds,
                      arguments.output && !stdout_is_taken
                          ? fmt::format(", and wrote {} to {}", io::shown(job.shape()), *arguments.output)
                          : ""));
    }
  }

  if (outcome) report["check"] = outcome->details;
  if (common.json) print_json(report);
  if (outcome && !common.json) (stdout_is_taken ? say : print)(outcome->line);
  if (expected && outcome && !outcome->passed)
    throw Error(fmt::format("the product differs from {}; {}", expected->name, outcome->remedy));
}

void parse_factor(const std::string& text, float& factor) {
  parse(text, factor);
  if (!std::isfinite(factor)) throw InputError("a finite number");
}

}  // namespace

void add_matmul(Command program) {
  const auto shared = std::make_shared<MatmulArguments>();
  MatmulArguments& arguments = *shared;
  const Command command =
      program.subcommand("matmul", "Multiply two float32 matrices, from .npy or .raw files");
  command.option("A", "", arguments.a, "A .npy file, or text: a line of rows and columns, then the rows");
  command.option("B", "", arguments.b, "Likewise");
  command.option("-o,--output", "FILE", arguments.output, "Write the product, as .npy or .raw");
  command.option("--check", "EXPECTED", arguments.expected,
                 "Compare the product with this file, and print PASS or FAIL");
  command.custom("--decimals", "N", "Round the output (default: full precision)",
                 [&](const std::string& text) {
                   parse(text, arguments.decimals);
                   if (arguments.decimals < 0 || arguments.decimals > most_decimals)
                     throw InputError(fmt::format("a number from 0 to {}", most_decimals));
                 });
  command.option("--precision", "NAME", arguments.precision,
                 "float32 (the default), or the faster and looser tf32 or bfloat16");
  command.flag("--transpose-a", "Use A's transpose", [&] { arguments.transpose_a = true; });
  command.flag("--transpose-b", "Use B's transpose", [&] { arguments.transpose_b = true; });
  command.custom("--alpha", "X", "Scale the product (default: 1)",
                 [&](const std::string& text) { parse_factor(text, arguments.alpha); });
  command.option("--add", "FILE", arguments.start, "Add this matrix to the product");
  command.custom("--beta", "Y", "Scale the matrix that --add names (default: 1)",
                 [&](const std::string& text) { parse_factor(text, arguments.beta.emplace()); });
  command.common(arguments.common);
  command.action([shared] { run_matmul(*shared); });
}

}  // namespace indwell::cli
