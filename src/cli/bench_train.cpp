#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/bench.hpp"

namespace indwell::cli {
namespace {

using bench::TrainResult;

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

/// Runs a table of the suite, and prints each line as it comes.
Json run_table(const BenchArguments& arguments, const BenchTable& table, std::string_view title, auto run) {
  table.show(fmt::format("{}: 32-256-1, ReLU, mean squared error, SGD at 0.002, {} epochs", title,
                         arguments.train.epochs));
  constexpr std::string_view line = "{:>7}  {:>5}  {:<15} {:<7} {:>5}  {:>10}  {:>9}  {:>9}  {}";
  table.show(fmt::format(line, "rows", "batch", "implementation", "device", "block", "time, ms", "speed-up",
                         "loss", "check"));
  Json results = Json::array();
  TrainResult first;
  run(arguments.train, [&](const TrainResult& result) {
    if (result.rows != first.rows || result.batch != first.batch) first = result;
    table.show(fmt::format(line, result.rows, result.batch, result.implementation, result.device.name(),
                           result.block_side > 0 ? fmt::format("{0}x{0}", result.block_side) : "",
                           fmt::format("{:.2f}", 1e3 * result.seconds),
                           fmt::format("{:.1f}x", first.seconds / result.seconds),
                           fmt::format("{:.5f}", result.loss), result.agrees ? "ok" : "DIFFERS"));
    results.push_back(to_json(result));
  });
  return results;
}

}  // namespace

void bench_train(BenchArguments& arguments) {
  arguments.train.run = arguments.common.run;
  if (arguments.train.rows.empty())
    throw InputError("--rows is empty; give one or more sizes, as in 256,2560");
  BenchTable ladder(arguments.common, arguments.output), sweep(arguments.common, arguments.sweep);
  const bool sweeps = !arguments.sweep.empty();
  if (sweeps) refuse_to_replace(arguments.sweep, {arguments.output});
  say_if_no_gpu(arguments.common.run.device);

  Json report{{"suite", "train"}, {"epochs", arguments.train.epochs}};
  report["ladder"] = run_table(arguments, ladder, "Ladder", bench::train_ladder);
  report["sweep"] = sweeps ? run_table(arguments, sweep, "Sweep", bench::train_sweep) : Json::array();
  ladder.save(report["ladder"]);
  sweep.save(report["sweep"]);
  if (arguments.common.json) print_json(report);
  for (const char* table : {"ladder", "sweep"}) {
    for (const Json& result : report[table]) {
      if (result["agrees"] == false)
        throw Error("the implementations reached different losses; please report this");
    }
  }
}

}  // namespace indwell::cli
