#include "bench/stencil.hpp"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <utility>

#include "bench/baselines/plain_stencil.hpp"
#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "core/random.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::bench {
namespace {

/// The textbook kernels' coordinates are `int`s.
constexpr std::int64_t longest_axis = 2'000'000'000;

void check(const StencilSettings& settings) {
  const auto [nz, ny, nx] = settings.shape;
  const std::string name = fmt::format("a grid with nx = {}, ny = {} and nz = {}", nx, ny, nz);
  if (std::min({nx, ny, nz}) < 3 || std::max({nx, ny, nz}) > longest_axis || settings.steps < 1) {
    throw InputError(fmt::format(
        "the benchmark cannot run {}; give extents from 3 to {}, and at least one step", name, longest_axis));
  }
  // The input, the output, and two grids of the reference.
  constexpr double cell_bytes = 2 * sizeof(float) + 2 * sizeof(double);
  io::require_memory(cell_bytes * static_cast<double>(nz * ny) * static_cast<double>(nx), "checking " + name,
                     "use a smaller grid");
}

std::vector<double> reference(Grid<const float> input, std::int64_t steps, int threads) {
  std::vector<double> grid(input.data, input.data + input.size()), next(grid.size());
  const std::int64_t rows = input.shape[0] * input.shape[1];
  Team team(allowed_threads(threads));
  const int parts = team.size();
  for (std::int64_t step = 0; step < steps; ++step) {
    team.for_each(parts, [&](int part, int /*member*/) {
      step_rows(grid.data(), next.data(), input.shape, ladder_coefficients, rows * part / parts,
                rows * (part + 1) / parts);
    });
    grid.swap(next);
  }
  return grid;
}

double largest_error(const float* result, const std::vector<double>& exact) {
  double largest = 0;
  for (std::size_t cell = 0; cell < exact.size(); ++cell) {
    const double error = std::abs(result[cell] - exact[cell]);
    if (std::isnan(error)) return error;
    largest = std::max(largest, error);
  }
  return largest;
}

double warm_seconds(auto work) {
  const double first = measure::seconds_of(work);
  // Warming up makes no difference to a long call.
  return first > 1 ? first : measure::median_seconds(work);
}

double time_on_cpu(StencilMode mode, int threads, std::int64_t steps, Grid<const float> input,
                   Grid<float> output) {
  if (mode == StencilMode::sequential) {
    const std::int64_t rows = input.shape[0] * input.shape[1];
    return warm_seconds(
        [&] { step_rows(input.data, output.data, input.shape, ladder_coefficients, 0, rows); });
  }
  const StencilOptions options{.coefficients = ladder_coefficients, .steps = steps, .check_finite = false};
  return warm_seconds(
      [&] { stencil(input, output, options, {}, {.device = Device::cpu(), .threads = threads}); });
}

}  // namespace

std::vector<StencilRung> stencil_rungs(const StencilSettings& settings,
                                       const std::function<void(const std::string&)>& skipped) {
  using enum StencilMode;
  check(settings);
  const Device requested = settings.run.device;
  const std::optional<Device> card = gpu_if_allowed(requested);
  const auto name_of = [](StencilMode mode) { return names_of(mode).at(static_cast<std::size_t>(mode)); };
  std::vector<StencilRung> rungs;
  const auto add = [&, threads = settings.run.threads](StencilMode mode, Device device,
                                                       std::int64_t steps = 1) {
    if (settings.mode != all && settings.mode != mode) return;
    rungs.push_back(
        {std::string(name_of(mode)), device, steps, [=](Grid<const float> input, Grid<float> output) {
           if constexpr (gpu::built) {
             if (device.is_cuda()) return time_stencil_on_gpu(mode, device, steps, input, output);
           }
           return time_on_cpu(mode, threads, steps, input, output);
         }});
  };
  if (!requested.is_cuda()) {
    for (const StencilMode mode : {sequential, tuned}) add(mode, Device::cpu());
  }
  if (card) {
    for (const StencilMode mode : {naive, shared, coarsened, register_window, tuned}) add(mode, *card);
  }
  if (settings.steps > 1 && !requested.is_cuda()) add(tuned, Device::cpu(), settings.steps);
  if (settings.steps > 1 && card) add(tuned, *card, settings.steps);

  if (rungs.empty() && card) throw InputError("the sequential loop runs on the CPU; leave out --device");
  if (card) return rungs;
  const std::string why = requested == Device::cpu() ? "the device is cpu" : system_info().gpu_problem;
  if (rungs.empty()) {
    throw Error(fmt::format("the {} kernel needs a GPU, unlike --mode tuned or all, but {}",
                            name_of(settings.mode), why));
  }
  if (settings.mode == all) skipped("naive, shared, coarsened, register and the GPU's tuned, as " + why);
  return rungs;
}

bool climb(const std::vector<StencilRung>& rungs, const StencilSettings& settings,
           const std::function<void(const StencilTiming&)>& report) {
  const Extents& shape = settings.shape;
  Matrix start(shape[0] * shape[1], shape[2]), end(start.rows(), start.cols());
  const Random random(0, Purpose::synthetic_data);
  for (std::int64_t cell = 0; cell < start.size(); ++cell) start.data()[cell] = 2 * random.uniform(cell) - 1;
  const Grid<const float> input{start.data(), shape};

  std::vector<double> exact;
  std::int64_t exact_steps = 0;
  bool all_correct = true;
  for (const StencilRung& rung : rungs) {
    if (std::exchange(exact_steps, rung.steps) != rung.steps) {
      exact = std::vector<double>();  // Frees it first.
      exact = reference(input, rung.steps, settings.run.threads);
    }
    std::fill_n(end.data(), end.size(), NAN);
    const double seconds = rung.time(input, {end.data(), shape});
    const double error = largest_error(end.data(), exact);
    // No value is above 1. A step rounds each seven times or so, and averages the errors that it inherits.
    const bool correct =
        error <= 4.0 * std::numeric_limits<float>::epsilon() * static_cast<double>(rung.steps);
    report({rung.implementation, rung.device, shape, rung.steps, seconds, error, correct});
    all_correct = all_correct && correct;
  }
  return all_correct;
}

}  // namespace indwell::bench
