#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/bench.hpp"
#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

using bench::MatmulResult;

std::string times(std::optional<double> ratio) { return ratio ? fmt::format("{:.2f}x", *ratio) : ""; }

Json to_json(const MatmulResult& result) {
  return {{"implementation", result.implementation},
          {"device", result.device.name()},
          {"m", result.shape.m},
          {"k", result.shape.k},
          {"n", result.shape.n},
          {"time_ms", std::round(result.seconds * 1e9) / 1e6},
          {"gflops", result.gflops()},
          {"vs_cublas", optional_number(result.against_cublas)},
          {"error", result.error},
          {"agrees", result.correct}};
}

/// One rung's geometric means over the small shapes.
struct Mean {
  MatmulResult first;
  int count = 0;
  double log_seconds = 0, log_ratio = 0;

  [[nodiscard]] double seconds() const { return std::exp(log_seconds / count); }
  [[nodiscard]] std::optional<double> against_cublas() const {
    return first.against_cublas ? std::optional(std::exp(log_ratio / count)) : std::nullopt;
  }
};

void add_to(std::vector<Mean>& means, const MatmulResult& result) {
  const auto found = std::ranges::find_if(means, [&](const Mean& mean) {
    return mean.first.implementation == result.implementation && mean.first.device == result.device;
  });
  Mean& mean = found == means.end() ? means.emplace_back(Mean{result}) : *found;
  ++mean.count;
  mean.log_seconds += std::log(result.seconds);
  mean.log_ratio += std::log(result.against_cublas.value_or(1));
}

}  // namespace

void parse(const std::string& text, std::vector<bench::ProductShape>& shapes) {
  constexpr const char* wanted = "shapes between commas, as in 64x128x32,1024";
  for (const std::string& shape : split(io::fold(text), ',')) {
    std::vector<std::int64_t> sizes;
    try {
      for (const std::string& size : split(shape, 'x')) parse(size, sizes.emplace_back());
    } catch (const InputError&) {
      sizes.clear();
    }
    if (sizes.size() != 1 && sizes.size() != 3) throw InputError(wanted);
    shapes.push_back({sizes.front(), sizes[sizes.size() / 2], sizes.back()});
  }
}

void bench_matmul(BenchArguments& arguments) {
  arguments.matmul.run = arguments.common.run;
  bench::check_shapes(arguments.matmul.shapes);
  BenchTable table(arguments.common, arguments.output);
  say_if_no_gpu(arguments.common.run.device);

  constexpr std::string_view line = "{:>16}  {:<15} {:<7} {:>12}  {:>9}  {:>9}  {:>7}  {}";
  Json ladder = Json::array(), skipped = Json::array(), summary = Json::array();
  std::vector<Mean> means;
  bool correct = true;
  const auto on_result = [&](const MatmulResult& result) {
    if (ladder.empty()) {
      table.show("Ladder: float32 products, each with its relative error against float64");
      table.show(fmt::format(line, "m x k x n", "implementation", "device", "time, us", "GFLOP/s",
                             "vs cuBLAS", "error", "check"));
    }
    table.show(fmt::format(line, result.shape.name(), result.implementation, result.device.name(),
                           fmt::format("{:.2f}", 1e6 * result.seconds),
                           fmt::format("{:.1f}", result.gflops()), times(result.against_cublas),
                           fmt::format("{:.1e}", result.error), result.correct ? "ok" : "DIFFERS"));
    ladder.push_back(to_json(result));
    if (result.shape.small()) add_to(means, result);
    correct = correct && result.correct;
  };
  const auto on_skipped = [&](const std::string& what) {
    say("Skipped " + what);
    skipped.push_back(what);
  };
  bench::matmul_ladder(arguments.matmul, {on_result, on_skipped});

  if (!means.empty())
    table.show(fmt::format("Geometric mean over {}:", io::counted(means[0].count, "small shape")));
  for (const Mean& mean : means) {
    const std::string device = mean.first.device.name();
    const std::string text =
        fmt::format(line, "", mean.first.implementation, device, fmt::format("{:.2f}", 1e6 * mean.seconds()),
                    "", times(mean.against_cublas()), "", "");
    table.show(text.substr(0, text.find_last_not_of(' ') + 1));
    summary.push_back({{"implementation", mean.first.implementation},
                       {"device", device},
                       {"time_ms", 1e3 * mean.seconds()},
                       {"vs_cublas", optional_number(mean.against_cublas())}});
  }
  table.save(ladder);
  if (arguments.common.json)
    print_json({{"suite", "matmul"}, {"ladder", ladder}, {"small_shapes", summary}, {"skipped", skipped}});
  if (!correct) throw Error("an implementation's product is wrong; please report this");
}

}  // namespace indwell::cli
