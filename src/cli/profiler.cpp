#include "cli/profiler.hpp"

#include <fmt/format.h>

#include "io/table/text.hpp"
#include "llm/loaded.hpp"
#include "measure/bandwidth.hpp"
#include "measure/nvml.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::cli {
namespace {

constexpr int warm_up_tokens = 8;

/// Often at first, and then far enough apart to show attention grow.
bool progress_is_due(int position) { return position > 8 && position % (position <= 64 ? 8 : 32) == 0; }

std::filesystem::path file_in_new(const std::filesystem::path& folder) {
  std::error_code error;
  if (!folder.empty()) create_directories(folder, error);
  if (!error) return folder / profile_file_name;
  throw InputError(fmt::format("cannot make the folder {} ({}); choose another with -r", folder.string(),
                               error.message()));
}

/// Nothing unless both are above 0.
std::optional<double> ratio(double dividend, double divisor) {
  return dividend > 0 && divisor > 0 ? std::optional(dividend / divisor) : std::nullopt;
}

}  // namespace

Profiler::Profiler(const LanguageModel& model, const std::filesystem::path& folder, int threads)
    : model_(model),
      run_{.device = model.device(), .threads = threads},
      path_(file_in_new(folder)),
      file_(path_),
      meter_([&] { return measure::energy_counter(model.device()); }) {}

std::optional<std::string> Profiler::add(const GeneratedToken& token, const Arrivals& arrivals) {
  const bool warm_up = arrivals.count <= warm_up_tokens;
  tokens_.push_back(
      {token, warm_up, arrivals.last - last_arrival_, model_.loaded().token_bytes(token.position)});
  last_arrival_ = arrivals.last;
  if (!progress_is_due(token.position)) return std::nullopt;

  const Breakdown latest = Breakdown::of(std::span(tokens_).subspan(reported_));
  reported_ = tokens_.size();
  const double seconds = total(latest.mean);
  const auto us = [&](Operation part) { return 1e6 * latest.mean[static_cast<std::size_t>(part)]; };
  return fmt::format(
      "position {:>4}: {:.1f} us a token (products {:.1f}, attention {:.1f}, sampling {:.1f}, waiting "
      "{:.1f}), "
      "{:.1f} GB/s, {:.0f} tok/s",
      token.position, 1e6 * seconds, 1e6 * in_products(latest.mean), us(Operation::attention),
      us(Operation::sampling), us(Operation::waiting), 1e-9 * latest.mean_bytes / seconds,
      arrivals.tokens_per_second().value_or(0));
}

ProfileReport Profiler::finish(std::span<const Token> prompt, GenerateOptions options,
                               const Arrivals& arrivals) {
  double limit = 0;
  std::string problem;
  try {
    limit = measure::memory_bandwidth(run_);
  } catch (const Error& cause) {
    problem = fmt::format("The bandwidth limit was not measured: {}", cause.what());
  }
  for (ProfiledToken& row : tokens_)
    row.percent_of_limit = 100 * row.bytes / total(row.token.times) / (limit > 0 ? limit : NAN);
  write_profile(file_, tokens_);
  options.max_tokens = std::max(options.max_tokens + static_cast<int>(prompt.size()) - 1, 1);
  options.stop = options.profile = false;
  const Section power = sustained(prompt.first(1), options);
  const Breakdown breakdown = Breakdown::of(tokens_);
  return {{speed(breakdown, prompt.size(), arrivals, limit, problem), power}, breakdown};
}

Section Profiler::speed(const Breakdown& breakdown, std::size_t prompt_length, const Arrivals& arrivals,
                        double limit, const std::string& problem) const {
  const double seconds = total(breakdown.mean);
  const double achieved = ratio(breakdown.mean_bytes, seconds).value_or(0);
  const Breakdown cold = Breakdown::of(std::span(tokens_).first(std::min(arrivals.count, warm_up_tokens)));
  const auto over = [](int tokens) { return fmt::format("us, over {}", io::counted(tokens, "token")); };
  return {
      fmt::format("Profile of {} on {}, saved in {}", io::counted(tokens_.size(), "generated token"),
                  run_.device.name(), path_.string()),
      {{"first_token_ms", "Time to first token", ratio(arrivals.first, 1e-3),
        fmt::format("ms, with a prompt of {}", io::counted(prompt_length, "token"))},
       {"tokens_per_second", "Decode rate", arrivals.tokens_per_second(), "tok/s, to the host"},
       {"warm_up_us_per_token", "Time a token in warm-up", ratio(total(cold.mean), 1e-6), over(cold.tokens)},
       {"us_per_token", "Time a token after warm-up", ratio(breakdown.warm ? seconds : 0, 1e-6),
        over(breakdown.tokens)},
       {"gb_per_second", "Achieved bandwidth", ratio(achieved, 1e9), "GB/s of weights and cache"},
       {"limit_gb_per_second", "Measured bandwidth limit", ratio(limit, 1e9), "GB/s, reading from memory"},
       {"percent_of_limit", "Share of the limit", ratio(100 * achieved, limit),
        achieved > limit ? "%: the model is served from on-chip caches" : "%"}},
      "bandwidth_problem",
      problem};
}

Section Profiler::sustained(std::span<const Token> prompt, const GenerateOptions& options) {
  std::size_t decoded = 0;
  double seconds = 0;
  const auto [rate, power, problem] = meter_.sustain([&](double wanted_seconds) {
    const measure::Stopwatch clock;
    decoded = 0;
    seconds = 0;
    while (seconds < wanted_seconds) {
      TokenStream stream = model_.stream(prompt, options);
      while (seconds < wanted_seconds && stream.next()) {
        ++decoded;
        seconds = clock.seconds();
      }
    }
    return static_cast<double>(decoded) / seconds;
  });
  const double gop = 2e-9 * model_.loaded().weights_per_token, gops = gop * rate;
  const measure::Power watts = power.value_or(measure::Power{});
  const auto metered = [known = power.has_value()](double value) {
    return known ? std::optional(value) : std::nullopt;
  };
  return {
      fmt::format("Sustained repeats: {} in {:.1f} s, unprofiled", io::counted(decoded, "token"), seconds),
      {{"sustained_tokens_per_second", "Rate", rate, "tok/s"},
       {"gop_per_token", "Operations a token", gop, "GOP, two for each weight"},
       {"gops", "Throughput", gops, "GOPS"},
       {"idle_watts", "Idle power", metered(watts.idle_watts), "W, before the work"},
       {"total_watts", "Total power", metered(watts.total_watts), "W"},
       {"delta_watts", "Delta power", metered(watts.delta_watts()), "W, total less idle"},
       {"gops_per_total_watt", "Efficiency, on total power", ratio(gops, watts.total_watts), "GOPS/W"},
       {"gops_per_delta_watt", "Efficiency, on delta power", ratio(gops, watts.delta_watts()), "GOPS/W"},
       {"total_joules_per_token", "Energy, on total power", ratio(watts.total_watts, rate), "joules a token"},
       {"delta_joules_per_token", "Energy, on delta power", ratio(watts.delta_watts(), rate),
        "joules a token"}},
      "power_problem",
      power ? "" : "Power was not measured: " + problem};
}

}  // namespace indwell::cli
