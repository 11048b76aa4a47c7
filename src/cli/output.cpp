#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "io/file.hpp"

namespace indwell::cli {

void print(std::string_view line) {
  io::OutputFile out("-");
  out.write(fmt::format("{}\n", line));
}

Json optional_number(std::optional<double> value, double factor) {
  return value ? Json(*value * factor) : Json();
}

void print_json(const Json& document) { print(document.dump(2, ' ', false, Json::error_handler_t::replace)); }

void say_if_no_gpu(Device requested) {
  if (requested.kind != Device::Kind::automatic) return;
  if (const std::string problem = system_info().gpu_problem; !problem.empty()) say("CPU only: " + problem);
}

void say(std::string_view line) { std::cerr << fmt::format("{}\n", line); }

void refuse_to_replace(const std::string& output, const std::vector<std::string>& others) {
  for (const std::string& other : others) {
    if (!io::would_replace(output, other)) continue;
    throw InputError(
        fmt::format("writing {} would replace {}, which this command also uses; choose another name", output,
                    other == "-" ? "its input" : other));
  }
}

struct ProgressBar::State {
  using Clock = std::chrono::steady_clock;

  std::string label;
  bool on_terminal = ::isatty(STDERR_FILENO) == 1, drawn = false;
  Clock::time_point last = Clock::now();
  indicators::ProgressBar bar{indicators::option::BarWidth{24}, indicators::option::Stream{std::cerr}};
};

ProgressBar::ProgressBar(std::string label) : state_(std::make_unique<State>()) {
  state_->bar.set_option(indicators::option::PrefixText{label + " "});
  state_->label = std::move(label);
}

ProgressBar::~ProgressBar() {
  if (state_->drawn) std::cerr << "\r\033[K";
}

ProgressBar::Status ProgressBar::epochs(std::int64_t done, std::int64_t total, double loss) {
  return {static_cast<double>(done) / static_cast<double>(std::max<std::int64_t>(total, 1)),
          fmt::format("epoch {}/{}, loss {:.4g}", done, total, loss)};
}

RunOptions ProgressBar::watch(RunOptions run, Describe describe) {
  run.progress = [&state = *state_, describe = std::move(describe)](std::int64_t done, std::int64_t total,
                                                                    double value) {
    using namespace std::chrono_literals;
    const auto now = State::Clock::now();
    if (state.on_terminal ? state.drawn && now - state.last < 80ms : now - state.last < 5s) return;
    state.last = now;
    const auto [share_done, status] = describe(done, total, value);
    if (!state.on_terminal) return say(fmt::format("{}: {}", state.label, status));
    state.drawn = true;
    state.bar.set_option(indicators::option::PostfixText{status});
    // At 100 the bar would keep its line for good.
    state.bar.set_progress(static_cast<std::size_t>(99 * share_done));
  };
  return run;
}

}  // namespace indwell::cli
