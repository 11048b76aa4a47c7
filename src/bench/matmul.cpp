#include "bench/matmul.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/baselines/shallow_steps.hpp"
#include "bench/matmul_gpu.hpp"
#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "indwell/matmul.hpp"
#include "io/memory.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::bench {
namespace {

// In order of work from the large ones on, so that each forecasts the next.
constexpr ProductShape default_shapes[] = {
    {64, 64, 64},       {128, 64, 128},     {100, 128, 56},     {128, 64, 128},     {32, 128, 32},
    {200, 100, 256},    {256, 256, 256},    {256, 300, 256},    {64, 128, 64},      {256, 256, 257},
    {1024, 1024, 1024}, {2048, 2048, 2048}, {3001, 2047, 5003}, {4096, 4096, 4096}, {8192, 8192, 8192}};

constexpr double most_sequential_work = 0x1p30, most_cpu_seconds = 1.5;

/// Times `multiply(c)`, in runs that are long enough for the clock.
MatmulResult time_on_host(const char* name, const MatmulCase& job, auto multiply) {
  Matrix c(job.shape().m, job.shape().n);
  std::fill_n(c.data(), c.size(), NAN);
  double seconds = measure::seconds_of([&] { multiply(c); });
  // Warming up makes no difference to a long call.
  if (seconds < 0.25) {
    const int calls = static_cast<int>(std::clamp(5e-3 / seconds, 1.0, 1000.0));
    seconds = measure::median_seconds([&] {
                for (int call = 0; call < calls; ++call) multiply(c);
              }) /
              calls;
  }
  return job.judge(name, Device::cpu(), seconds, c);
}

MatmulResult time_sequential(const MatmulCase& job) {
  const ProductShape shape = job.shape();
  return time_on_host("sequential", job, [&](Matrix& c) {
    HostOperations::multiply(job.a().data, job.b().data, c.data(), static_cast<int>(shape.m),
                             static_cast<int>(shape.k), static_cast<int>(shape.n));
  });
}

MatmulResult time_on_cpu(const MatmulCase& job, RunOptions run) {
  run.device = Device::cpu();
  return time_on_host("indwell", job,
                      [&](Matrix& c) { matmul(strided(job.a()), strided(job.b()), strided(c), {}, run); });
}

void compare_with_cublas(std::vector<MatmulResult>& results) {
  const auto cublas = std::ranges::find(results, "cublas", &MatmulResult::implementation);
  if (cublas == results.end()) return;
  for (MatmulResult& result : results) result.against_cublas = cublas->seconds / result.seconds;
}

}  // namespace

std::string ProductShape::name() const { return fmt::format("{}x{}x{}", m, k, n); }

void check_shapes(const std::vector<ProductShape>& shapes) {
  for (const ProductShape& shape : shapes) {
    if (std::min({shape.m, shape.k, shape.n}) < 1 || std::max({shape.m, shape.k, shape.n}) > INT32_MAX)
      throw InputError(
          fmt::format("the benchmark cannot run {}; give sizes from 1 to {}", shape.name(), INT32_MAX));
    const double values =
        static_cast<double>(shape.m * shape.k + shape.k * shape.n) + static_cast<double>(shape.m * shape.n);
    io::require_memory(sizeof(float) * values, "the shape " + shape.name());
  }
}

void matmul_ladder(const MatmulSettings& settings, const MatmulReporter& report) {
  check_shapes(settings.shapes);
  GpuLadder on_gpu;
  if ([[maybe_unused]] const std::optional<Device> card = gpu_if_allowed(settings.run.device)) {
    if constexpr (gpu::built) on_gpu = gpu_ladder(*card, report.skipped);
  }
  const bool chosen = !settings.shapes.empty();
  // Multiply-adds a second: a guess, until there is a best so far.
  const double guessed_rate = 40e9 * allowed_threads(settings.run.threads);
  double best_rate = 0;
  for (const ProductShape& shape :
       chosen ? std::span(settings.shapes) : std::span<const ProductShape>(default_shapes)) {
    const double cpu_seconds = shape.multiply_adds() / (best_rate > 0 ? best_rate : guessed_rate);
    const bool on_cpu = cpu_seconds < most_cpu_seconds || (chosen && !on_gpu);
    if (!on_cpu)
      report.skipped(
          fmt::format("{} on the CPU, which would take about {:.0f} s", shape.name(), cpu_seconds));
    if (!on_cpu && !on_gpu) continue;

    const MatmulCase job(shape);
    std::vector<MatmulResult> results;
    if (shape.multiply_adds() <= most_sequential_work) results.push_back(time_sequential(job));
    if (on_cpu) {
      results.push_back(time_on_cpu(job, settings.run));
      if (!shape.small()) best_rate = std::max(best_rate, shape.multiply_adds() / results.back().seconds);
    }
    if (on_gpu) std::ranges::move(on_gpu(job), std::back_inserter(results));
    compare_with_cublas(results);
    std::ranges::for_each(results, report.result);
  }
}

MatmulResult time_matmul(ProductShape shape, const RunOptions& run) {
  const MatmulCase job(shape);
  if constexpr (gpu::built) {
    if (run.device.is_cuda()) return time_on_gpu(job, run.device);
  }
  return time_on_cpu(job, run);
}

}  // namespace indwell::bench
