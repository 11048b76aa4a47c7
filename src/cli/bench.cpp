#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/train.hpp"
#include "cli/command.hpp"
#include "io/csv_writer.hpp"

namespace indwell::cli {
namespace {

using bench::TrainResult;

enum class Suite : std::uint8_t { train };
constexpr auto names_of(Suite) { return spelt("train"); }

struct BenchArguments {
  Common common;
  Suite suite = Suite::train;
  bench::TrainSettings train;
  std::string output, sweep;
};

Json to_json(const TrainResult& result) {
  return {{"implementation", result.implementation},
          {"device", result.device.name()},
          {"rows", result.rows},
          {"batch_size", result.batch},
          {"block_threads", result.block_side > 0 ? Json(result.block_side * result.block_side) : Json()},
          {"time_ms", std::round(result.seconds * 1e6) / 1e3},
          {"loss", result.loss},
          {"agrees", result.agrees}};
}

void write_csv(const Json& results, io::OutputFile& file) {
  io::CsvWriter writer(file);
  for (const auto& column : results.front().items()) writer.text(column.key());
  writer.end_row();
  for (const Json& result : results) {
    for (const Json& value : result) {
      writer.field(value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump());
    }
    writer.end_row();
  }
  writer.finish();
}

/// Runs a table of the suite, and prints each line as it comes.
Json run_table(const BenchArguments& arguments, std::string_view title, auto table) {
  const auto show = arguments.common.json ? say : print;
  show(fmt::format("{}: 32-256-1, ReLU, mean squared error, SGD at 0.002, {} epochs", title,
                   arguments.train.epochs));
  constexpr std::string_view line = "{:>7}  {:>5}  {:<15} {:<7} {:>5}  {:>10}  {:>9}  {:>9}  {}";
  show(fmt::format(line, "rows", "batch", "implementation", "device", "block", "time, ms", "speed-up", "loss",
                   "check"));
  Json results = Json::array();
  TrainResult first;
  table(arguments.train, [&](const TrainResult& result) {
    if (result.rows != first.rows || result.batch != first.batch) first = result;
    show(fmt::format(line, result.rows, result.batch, result.implementation, result.device.name(),
                     result.block_side > 0 ? fmt::format("{0}x{0}", result.block_side) : "",
                     fmt::format("{:.2f}", 1e3 * result.seconds),
                     fmt::format("{:.1f}x", first.seconds / result.seconds),
                     fmt::format("{:.5f}", result.loss), result.agrees ? "ok" : "DIFFERS"));
    results.push_back(to_json(result));
  });
  return results;
}

void run_bench(BenchArguments& arguments) {
  arguments.train.run = arguments.common.run;
  if (arguments.train.rows.empty())
    throw InputError("--rows is empty; give one or more sizes, as in 256,2560");
  const auto open = [](const std::string& path, std::optional<io::OutputFile>& file) {
    if (!path.empty() && file.emplace(path).is_stdout()) {
      throw InputError("standard output is for the report; name a file for the CSV, or use --json");
    }
  };
  std::optional<io::OutputFile> ladder_file;
  std::optional<io::OutputFile> sweep_file;
  open(arguments.output, ladder_file);
  open(arguments.sweep, sweep_file);
  if (ladder_file && sweep_file) refuse_to_replace(arguments.sweep, {arguments.output});
  say_if_no_gpu(arguments.common.run.device);

  Json report{{"suite", name_of(arguments.suite)}, {"epochs", arguments.train.epochs}};
  report["ladder"] = run_table(arguments, "Ladder", bench::train_ladder);
  report["sweep"] = sweep_file ? run_table(arguments, "Sweep", bench::train_sweep) : Json::array();
  if (ladder_file) write_csv(report["ladder"], *ladder_file);
  if (sweep_file) write_csv(report["sweep"], *sweep_file);
  if (arguments.common.json) print_json(report);
  for (const char* table : {"ladder", "sweep"}) {
    for (const Json& result : report[table]) {
      if (result["agrees"] == false)
        throw Error("the implementations reached different losses; please report this");
    }
  }
}

}  // namespace

void add_bench(Command program) {
  const auto arguments = std::make_shared<BenchArguments>();
  const Command command =
      program.subcommand("bench", "Time a workload, from the textbook version up to indwell's");
  command.option("[SUITE]", "", arguments->suite, "train (the default)");
  command.option("-o,--output", "FILE", arguments->output, "Write the ladder as CSV");
  command.option("--sweep", "FILE", arguments->sweep,
                 "Also sweep block size by batch size, and write that as CSV");
  command.option("-n,--rows", "SIZES", arguments->train.rows, "Default: 256,2560,25600");
  command.option("--epochs", "N", arguments->train.epochs, "Default: 100");
  command.option("--batch-size", "N", arguments->train.batch, "For the ladder (default: 256)");
  command.common(arguments->common);
  command.action([arguments] { run_bench(*arguments); });
}

}  // namespace indwell::cli
