#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/bench.hpp"

namespace indwell::cli {
namespace {

using bench::StencilTiming;

constexpr std::string_view stencil_line = "{:<15} {:<7} {:>6} {:>11} {:>9} {:>9} {:>9}  {:>7}  {}";

std::string to_text(const StencilTiming& row) {
  const auto rate = [](double value) { return fmt::format("{:.2f}", value); };
  return fmt::format(stencil_line, row.implementation, row.device.name(), row.steps,
                     fmt::format("{:.4f}", 1e3 * row.seconds), rate(row.gcells()), rate(row.gflops()),
                     rate(row.gb_per_second()), fmt::format("{:.1e}", row.error),
                     row.correct ? "PASS" : "FAIL");
}

Json to_json(const StencilTiming& row) {
  return {{"implementation", row.implementation},
          {"device", row.device.name()},
          {"nx", row.shape[2]},
          {"ny", row.shape[1]},
          {"nz", row.shape[0]},
          {"steps", row.steps},
          {"time_ms", 1e3 * row.seconds},
          {"gcells_per_second", row.gcells()},
          {"gflops", row.gflops()},
          {"gb_per_second", row.gb_per_second()},
          {"error", row.error},
          {"agrees", row.correct}};
}

}  // namespace

void bench_stencil(BenchArguments& arguments) {
  bench::StencilSettings& settings = arguments.stencil;
  settings.run = arguments.common.run;
  BenchTable table(arguments.common, arguments.output);
  Json ladder = Json::array(), skipped = Json::array();
  const auto rungs = bench::stencil_rungs(settings, [&](const std::string& what) {
    say("Skipped " + what);
    skipped.push_back(what);
  });

  table.show(
      fmt::format("Ladder: {} x {} x {} cells (nx, ny, nz) of float32, at 13 operations and 8 bytes a cell",
                  settings.shape[2], settings.shape[1], settings.shape[0]));
  table.show(fmt::format(stencil_line, "implementation", "device", "steps", "time, ms", "GCell/s", "GFLOP/s",
                         "GB/s", "error", "verification"));
  const bool correct = bench::climb(rungs, settings, [&](const StencilTiming& row) {
    table.show(to_text(row));
    ladder.push_back(to_json(row));
  });
  table.save(ladder);
  if (arguments.common.json) print_json({{"suite", "stencil"}, {"ladder", ladder}, {"skipped", skipped}});
  if (!correct)
    throw Error("an implementation's grid differs from the float64 reference; please report this");
}

}  // namespace indwell::cli
