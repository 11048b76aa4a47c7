#include "cli/profile.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

constexpr int bar_width = 30;
/// From this share of the bandwidth limit on, whoever is waited for is waiting for memory.
constexpr double saturated_percent = 80;

struct Bottleneck {
  std::string_view key;
  std::string sentence;
};

/// The five products count as one, as the same things speed them all up.
Bottleneck find_bottleneck(const Breakdown& breakdown) {
  const OperationTimes& times = breakdown.mean;
  const double products = in_products(times);
  std::size_t largest_product = 0, largest_other = static_cast<std::size_t>(Operation::attention);
  for (std::size_t part = 0; part < times.size(); ++part) {
    std::size_t& largest = operation_names[part].is_product ? largest_product : largest_other;
    if (times[part] > times[largest]) largest = part;
  }
  const double share = std::max(products, times[largest_other]) / total(times);
  const auto sentence = [&](std::string_view what) {
    return fmt::format("Bottleneck: {}, at {:.0f}% of a token's time", what, 100 * share);
  };
  if (products < times[largest_other]) {
    if (static_cast<Operation>(largest_other) == Operation::waiting &&
        breakdown.mean_percent_of_limit >= saturated_percent) {
      return {"bandwidth",
              fmt::format("Bottleneck: memory bandwidth, at {:.0f}% of its limit; the waiting is for weights",
                          breakdown.mean_percent_of_limit)};
    }
    return {operation_names[largest_other].key, sentence(operation_names[largest_other].label)};
  }
  const std::string_view label = operation_names[largest_product].label;
  return {"products", fmt::format("{}, led by the {}", sentence("matrix products"),
                                  label.substr(0, label.find(", fused")))};
}

std::string chart(const Breakdown& breakdown) {
  const OperationTimes& times = breakdown.mean;
  if (total(times) == 0) return "No token was timed, so there is no chart.";
  std::string text =
      fmt::format("Time by operation, in microseconds a token, over {} {}\n",
                  io::counted(breakdown.tokens, "token"), breakdown.warm ? "after warm-up" : "of warm-up");
  for (std::size_t part = 0; part < times.size(); ++part) {
    const auto length =
        static_cast<std::size_t>(std::lround(bar_width * times[part] / std::ranges::max(times)));
    text += fmt::format("  {:<48} {:>9.1f} {:>5.1f}%  {:█<{}}\n", operation_names[part].label,
                        1e6 * times[part], 100 * times[part] / total(times), "", length);
  }
  return text + find_bottleneck(breakdown).sentence;
}

/// Whole numbers as they are, and others to at least four digits.
std::string readable(double value) {
  if (value == std::round(value) || std::abs(value) >= 1000) return fmt::format("{:.0f}", value);
  return fmt::format("{:.{}f}", value, 3 - static_cast<int>(std::floor(std::log10(std::abs(value)))));
}

struct ProfileArguments {
  Common common;
  ReadOptions reading;
  std::string path = default_profile_folder;
};

void chart_again(const ProfileArguments& arguments) {
  std::filesystem::path path = arguments.path;
  if (std::error_code ignored; path == default_profile_folder || is_directory(path, ignored))
    path /= profile_file_name;
  const ProfileReport report{{}, Breakdown::of(read_profile(path, arguments.reading, arguments.common.run))};
  if (total(report.breakdown.mean) == 0)
    throw InputError(fmt::format("{} holds no token's times; profile a longer generation", path.string()));
  arguments.common.json ? print_json(report.json()) : print(report.text());
}

}  // namespace

double total(const OperationTimes& times) { return std::accumulate(times.begin(), times.end(), 0.0); }

double in_products(const OperationTimes& times) {
  double sum = 0;
  for (std::size_t part = 0; part < times.size(); ++part)
    sum += operation_names[part].is_product ? times[part] : 0;
  return sum;
}

Breakdown Breakdown::of(std::span<const ProfiledToken> tokens) {
  const auto warm = std::ranges::count(tokens, false, &ProfiledToken::warm_up);
  Breakdown result{.tokens = static_cast<int>(warm > 0 ? warm : std::ssize(tokens)), .warm = warm > 0};
  for (const ProfiledToken& row : tokens) {
    if (row.warm_up && result.warm) continue;
    for (std::size_t part = 0; part < operation_count; ++part)
      result.mean[part] += row.token.times[part] / result.tokens;
    result.mean_percent_of_limit += row.percent_of_limit / result.tokens;
    result.mean_bytes += row.bytes / result.tokens;
  }
  return result;
}

std::string ProfileReport::text() const {
  std::string text;
  for (const Section& section : sections) {
    text += section.title + '\n';
    for (const auto& [key, label, value, unit] : section.figures) {
      if (value)
        text += fmt::format("  {:<28} {:>10}{}{}\n", label, readable(*value), unit.empty() ? "" : " ", unit);
    }
    if (!section.problem.empty()) text += fmt::format("  {}\n", section.problem);
    text += '\n';
  }
  return text + chart(breakdown);
}

Json ProfileReport::json() const {
  Json report = Json::object();
  for (const Section& section : sections) {
    for (const Figure& figure : section.figures) report[figure.key] = optional_number(figure.value);
    report[section.problem_key] = section.problem.empty() ? Json() : Json(section.problem);
  }
  report["measured_tokens"] = breakdown.tokens;
  for (std::size_t part = 0; part < operation_count; ++part)
    report["operations_us"][operation_names[part].key] = 1e6 * breakdown.mean[part];
  report["bottleneck"] = total(breakdown.mean) > 0 ? Json(find_bottleneck(breakdown).key) : Json();
  return report;
}

void add_profile(Command program) {
  const auto arguments = std::make_shared<ProfileArguments>();
  const Command command = program.subcommand("profile", "Chart again what `generate --profile` saved");
  command.option("[CSV]", "", arguments->path, "The file, or its folder (default: results)");
  command.reading(arguments->reading);
  command.common(arguments->common);
  command.action([arguments] { chart_again(*arguments); });
}

}  // namespace indwell::cli
