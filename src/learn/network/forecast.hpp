// Rough running times, which only need to tell which device finishes first.
#pragma once

#include <algorithm>

#include "core/placement.hpp"
#include "core/portable.hpp"
#include "core/threads.hpp"
#include "indwell/network.hpp"

namespace indwell::network {

/// A pass over `rows` in steps of `batch`. Training takes three products a layer; prediction takes one.
inline Forecast forecast(const Architecture& architecture, double rows, double batch, int products,
                         int threads) {
  constexpr double cpu_rate = 40e9;  // multiply-adds a second, on one thread
  constexpr double gpu_rate = 12e12;
  constexpr double work_per_thread = 7e5;  // below this in a step, another thread does not pay
  constexpr double gpu_call_seconds = 150e-6;
  constexpr double gpu_layer_seconds = 2.5e-6;

  const double row_work = products * static_cast<double>(architecture.offset(architecture.layers()));
  const double usable_threads = allowed_threads(threads);
  const double team = std::clamp(row_work * batch / work_per_thread, 1.0, usable_threads);
  return {.cpu_seconds = rows * row_work / (cpu_rate * team),
          .gpu_seconds = gpu_call_seconds + rows / batch * architecture.layers() * gpu_layer_seconds +
                         rows * row_work / gpu_rate};
}

}  // namespace indwell::network
