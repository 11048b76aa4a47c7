// Picks a stencil's device, and runs it there leg by leg.
#include "indwell/stencil.hpp"

#include <fmt/format.h>

#include <limits>

#include "core/cancel.hpp"
#include "core/placement.hpp"
#include "core/threads.hpp"
#include "io/npy.hpp"
#include "measure/stopwatch.hpp"
#include "stencil/course.hpp"
#include "stencil/stage.hpp"

namespace indwell {
namespace stepping {
namespace {

int usable_threads(int requested) {
  static const int cores = available_threads();
  return requested > 0 ? std::min(requested, cores) : cores;
}

/// A rough guess at one step, where `steps` run together.
template <class Value>
Forecast forecast_step(const Extents& shape, double steps, int threads) {
  // In float32 cells a second. A CPU spends as long on a short row as on one of `shortest_row` cells.
  constexpr double thread_rate = 3.5e9, gpu_rate = 1000e9, gpu_single_step_rate = 350e9;
  constexpr double shortest_row = 32, least_cells_of_a_thread = 32768, least_cpu_seconds = 1e-6,
                   least_gpu_seconds = 2e-6;
  // Sixteen threads are about nine times as fast as one.
  constexpr double scaling = 0.8;
  constexpr double width = sizeof(Value) == sizeof(float) ? 1 : 2;

  const double rows = static_cast<double>(shape[0] * shape[1]), row = width * static_cast<double>(shape[2]);
  const double busy_threads =
      std::clamp<double>(rows * row / least_cells_of_a_thread, 1, usable_threads(threads));
  return {
      .cpu_seconds = least_cpu_seconds +
                     rows * std::max(row, shortest_row) / (thread_rate * std::pow(busy_threads, scaling)),
      .gpu_seconds = std::max(rows * row / (steps > 1 ? gpu_rate : gpu_single_step_rate), least_gpu_seconds)};
}

template <class Value>
Device choose_worker(const Rule& rule, const Grids<Value>& grids, const RunOptions& run) {
  if (grids.home.is_cuda()) {
    if (run.device.is_cuda() && run.device != grids.home) {
      throw InputError(
          fmt::format("the grids are on {} but the device is {}; move them, or leave the device at auto",
                      grids.home.name(), run.device.name()));
    }
    choose_device(grids.home, {}, {});  // Refuses one that is not there.
  }
  if (grids.home.is_cuda() || run.device.kind != Device::Kind::automatic) {
    return choose_device(run.device, {.device = grids.home}, {});
  }

  constexpr double gpu_call_seconds = 60e-6;
  const Extents& shape = grids.input.shape;
  auto steps = static_cast<double>(rule.steps.value_or(endless));
  if (rule.tolerance) steps = std::min(steps, static_cast<double>(settling_steps(rule, shape)));
  const double snapshots =
      rule.snapshot_every > 0 ? std::floor(steps / static_cast<double>(rule.snapshot_every)) : 0;
  const double grid_bytes = static_cast<double>(grids.input.size()) * sizeof(Value);
  const double held_bytes = grid_bytes * (grids.source.data != nullptr ? 3 : 2);
  const double link_rate = upload_bytes_per_second * std::clamp(0.5 * usable_threads(run.threads), 1.0, 3.0);
  const double moving_seconds = (held_bytes + snapshots * grid_bytes) / link_rate;
  const Forecast step = forecast_step<Value>(shape, steps, run.threads);
  const Device device =
      choose_device(run.device, {},
                    {steps * step.cpu_seconds, gpu_call_seconds + moving_seconds + steps * step.gpu_seconds});
  if constexpr (gpu::built) {
    const auto bytes = static_cast<std::int64_t>(std::min(held_bytes, 0x1p62));
    if (device.is_cuda() && !gpu_has_room(device, bytes)) return Device::cpu();
  }
  return device;
}

/// Names the first such cell of a host grid.
template <class Value>
InputError not_finite(const Grid<const Value>& grid, const char* name) {
  const auto& [shape, strides] = std::pair(grid.shape, grid.strides);
  for (std::int64_t i = 0; i < shape[0] && !grid.device.is_cuda(); ++i) {
    for (std::int64_t j = 0; j < shape[1]; ++j) {
      for (std::int64_t k = 0; k < shape[2]; ++k) {
        const Value value = grid.data[i * strides[0] + j * strides[1] + k * strides[2]];
        if (std::isfinite(value)) continue;
        return InputError{fmt::format("the {} holds {} at [{}, {}, {}]; replace it with a finite value", name,
                                      std::isnan(value) ? "NaN" : "infinity", i, j, k)};
      }
    }
  }
  return InputError{fmt::format("the {} holds NaN or infinity; replace those with finite values", name)};
}

template <class Value>
InputError overflowed(const Rule& rule, std::int64_t first, std::int64_t last) {
  const std::string when =
      first == last ? fmt::format("in step {}", last) : fmt::format("between steps {} and {}", first, last);
  std::string why = "the values are too large for it; scale the grid and the source down";
  if (rule.coefficients == laplacian && last > 1) {
    why = "the Laplacian is unstable when it is repeated; to diffuse, give a heat rate";
  } else if (rule.amplifies() && last > 1) {
    why = fmt::format(
        "coefficients whose magnitudes add up to {:.7g} are likely unstable; use ones that add up to at most "
        "1",
        rule.gain());
  }
  return InputError{fmt::format("the grid overflowed {} {}, as {}", io::type_name<Value>, when, why)};
}

/// Names the remedies that could apply, the likeliest first.
template <class Value>
InputError stalled(const Rule& rule, bool has_source, const StencilResult& result) {
  const bool drains = std::ranges::any_of(rule.boundaries, holds_its_cells);
  std::string remedies;
  if (has_source && !drains) remedies += "give the source a sink (a fixed face, or a mean of 0), ";
  // Even between fixed faces, rounding can feed the checkerboard as fast as it fades.
  if (std::abs(rule.coefficients[0]) < 1e-3)
    remedies += "give the cell itself a weight to damp oscillation (a heat rate of 0.16, not 1/6), ";
  if (std::same_as<Value, float>) remedies += "use float64, ";
  return InputError{
      fmt::format("the grid does not converge: after {} steps the largest change has stopped falling at "
                  "{:.3g}, above the tolerance of {}; {}raise the tolerance, or limit the steps",
                  result.steps, result.change, rule.tolerance.value_or(0), remedies)};
}

/// The largest `Value` that is not above `tolerance`.
template <class Value>
Value rounded_down(double tolerance) {
  const auto nearest = static_cast<Value>(std::min<double>(tolerance, std::numeric_limits<Value>::max()));
  return nearest > tolerance ? std::nextafter(nearest, Value{0}) : nearest;
}

template <class Value>
class Run {
 public:
  Run(const Grids<Value>& grids, const StencilOptions& options, const RunOptions& run)
      : grids_(grids),
        rule_(options),
        snapshot_(options.snapshot),
        run_(run),
        leg_{.weights = rounded<Value>(rule_.coefficients),
             .boundaries = rule_.boundaries,
             .check_finite = rule_.check_finite},
        result_{.device = choose_worker(rule_, grids, run)},
        stage_(grids, result_.device, run) {
    const Extents& shape = grids.input.shape;
    const Forecast step = forecast_step<Value>(shape, static_cast<double>(steps_left()), run.threads);
    step_seconds_ = result_.device.is_cuda() ? step.gpu_seconds : step.cpu_seconds;
    if (!rule_.tolerance) return;
    leg_.tolerance = rounded_down<Value>(*rule_.tolerance);
    if (!rule_.steps) {
      patience_.emplace(settling_steps(rule_, shape), *rule_.tolerance,
                        std::numeric_limits<Value>::epsilon());
    }
  }

  StencilResult finish() {
    // Inputs that the run leaves alone are looked at only if it fails.
    const bool overwrites_inputs =
        grids_.overlaps_output(grids_.input) || grids_.overlaps_output(grids_.source);
    if (rule_.check_finite && (overwrites_inputs || has_ended())) check_inputs();
    bool delivered = false;
    while (!has_ended()) {
      const std::int64_t before = result_.steps;
      if (!run_leg()) {
        if (!overwrites_inputs) {
          stage_.load_input();
          check_inputs();
        }
        throw overflowed<Value>(rule_, before + 1, result_.steps);
      }
      delivered = rule_.snapshot_every > 0 && result_.steps % rule_.snapshot_every == 0;
      if (delivered) {
        stage_.deliver();
        stage_.wait();
        snapshot_(result_.steps);
      }
      report();
    }
    if (!delivered) stage_.deliver();
    return result_;
  }

 private:
  [[nodiscard]] std::int64_t steps_left() const { return rule_.steps.value_or(endless) - result_.steps; }
  [[nodiscard]] bool has_ended() const { return steps_left() == 0 || result_.converged; }

  void check_inputs() {
    if (!stage_.latest_is_finite()) throw not_finite(grids_.input, "input");
    if (!stage_.source_is_finite()) throw not_finite(grids_.source, "source");
  }

  /// Gives false if the grid is found not to be finite.
  bool run_leg() {
    leg_.steps = std::min(steps_left(), most_leg_steps);
    if (const std::int64_t every = rule_.snapshot_every; every > 0) {
      leg_.steps = std::min(leg_.steps, every - result_.steps % every);
    }
    // A GPU queues a whole leg before it looks, and still launches the passes that follow convergence.
    if (rule_.tolerance) leg_.steps = std::min(leg_.steps, std::max(result_.steps, first_steps_to_tolerance));
    if (patience_) leg_.steps = std::min(leg_.steps, patience_->next_look() - result_.steps);
    const bool watched = rule_.check_finite || run_.cancelled || run_.progress;
    if (watched) leg_.steps = leg_steps(leg_.steps, step_seconds_);

    const measure::Stopwatch clock;
    const Outcome<Value> outcome = stage_.advance(leg_);
    result_.steps += outcome.steps;
    result_.change = outcome.change;
    result_.converged = leg_.tolerance && outcome.change <= *leg_.tolerance;
    if (run_.progress || (watched && !has_ended())) stage_.wait();
    step_seconds_ = clock.seconds() / static_cast<double>(outcome.steps);
    return outcome.finite;
  }

  /// Tells the caller how far the run is. If it is to stop short, leaves the steps done in the output.
  void report() try {
    if (run_.progress) run_.progress(result_.steps, rule_.steps.value_or(0), result_.change);
    if (has_ended()) return;
    obey(run_.cancelled);
    if (patience_ && result_.steps == patience_->next_look() && patience_->has_run_out(result_.change)) {
      throw stalled<Value>(rule_, grids_.source.data != nullptr, result_);
    }
  } catch (...) {
    stage_.deliver();
    throw;
  }

  const Grids<Value>& grids_;
  Rule rule_;
  const std::function<void(std::int64_t)>& snapshot_;
  const RunOptions& run_;
  Leg<Value> leg_;
  StencilResult result_;
  Stage<Value> stage_;
  std::optional<Patience> patience_;
  double step_seconds_ = 0;
};

}  // namespace
}  // namespace stepping

StencilResult stencil(Grid<const float> input, Grid<float> output, const StencilOptions& options,
                      Grid<const float> source, const RunOptions& run) {
  return stepping::Run<float>({input, output, source}, options, run).finish();
}

StencilResult stencil(Grid<const double> input, Grid<double> output, const StencilOptions& options,
                      Grid<const double> source, const RunOptions& run) {
  return stepping::Run<double>({input, output, source}, options, run).finish();
}

}  // namespace indwell
