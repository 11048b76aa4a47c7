#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/bench.hpp"
#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

using bench::LlmResult;

Json to_json(const LlmResult& result) {
  return {{"model", result.model},
          {"values", "random"},
          {"weights", name_of(result.type)},
          {"implementation", result.implementation},
          {"device", result.device.name()},
          {"job", result.job},
          {"tokens", result.tokens},
          {"tokens_per_second", 1 / result.seconds},
          {"us_per_token", 1e6 * result.seconds},
          {"gb_per_second", optional_number(result.bytes_per_second, 1e-9)},
          {"share_of_limit", optional_number(result.share_of_limit)},
          {"time_ratio", optional_number(result.time_ratio)},
          {"compared_with", result.time_ratio ? Json(result.compared_with) : Json()},
          {"agrees", result.agrees}};
}

constexpr std::string_view llm_line = "{:<16} {:<8}  {:<14} {:<7} {:<13} {:>9} {:>9} {:>7} {:>8}  {:<20} {}";

std::string to_text(const LlmResult& result) {
  return fmt::format(
      llm_line, result.model, name_of(result.type), result.implementation, result.device.name(), result.job,
      fmt::format("{:.0f}", 1 / result.seconds), fmt::format("{:.1f}", 1e6 * result.seconds),
      result.bytes_per_second ? fmt::format("{:.1f}", 1e-9 * *result.bytes_per_second) : "",
      result.share_of_limit ? fmt::format("{:.0f}%", 100 * *result.share_of_limit) : "",
      result.time_ratio ? fmt::format("{:.2f}x {}", *result.time_ratio, result.compared_with) : "",
      result.agrees ? "ok" : "DIFFERS");
}

}  // namespace

void parse(const std::string& text, std::vector<bench::NamedShape>& models) try {
  for (const std::string& name : split(io::fold(text), ',')) {
    const auto known = bench::stories_shapes();
    const auto* found = std::ranges::find_if(known, [&](const bench::NamedShape& model) {
      return io::fold(model.name) == name || io::fold(model.name) == "stories" + name;
    });
    if (found != known.end()) {
      models.push_back(*found);
      continue;
    }
    std::vector<int> sizes;
    for (const std::string& size : split(name, 'x')) parse(size, sizes.emplace_back());
    if (sizes.size() != 6) throw InputError("");
    models.push_back({name, bench::model_shape(sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5])});
  }
} catch (const InputError&) {
  throw InputError("15M, 42M, 110M or WIDTHxHIDDENxLAYERSxHEADSxKV_HEADSxVOCABULARY, between commas");
}

void bench_llm(BenchArguments& arguments) {
  arguments.llm.run = arguments.common.run;
  BenchTable table(arguments.common, arguments.output);
  say_if_no_gpu(arguments.common.run.device);

  Json ladder = Json::array(), skipped = Json::array();
  bool agrees = true;
  const auto on_result = [&](const LlmResult& result) {
    if (ladder.empty()) {
      table.show("Ladder: decoding with random weights (normal, deviation 0.02), timed up to the host");
      table.show(fmt::format(llm_line, "shape", "weights", "implementation", "device", "job", "tokens/s",
                             "us/token", "GB/s", "of limit", "time against", "check"));
    }
    table.show(to_text(result));
    ladder.push_back(to_json(result));
    agrees = agrees && result.agrees;
  };
  const auto on_skipped = [&](const std::string& what) {
    if (std::ranges::count(skipped, Json(what)) > 0) return;
    say("Skipped " + what);
    skipped.push_back(what);
  };
  bench::llm_ladder(arguments.llm, {on_result, on_skipped});

  table.save(ladder);
  if (arguments.common.json) print_json({{"suite", "llm"}, {"ladder", ladder}, {"skipped", skipped}});
  if (!agrees) throw Error("an implementation's tokens do not follow from the logits; please report this");
}

}  // namespace indwell::cli
