#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace indwell::bench {

double seconds_of(auto work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The median of up to `runs` times that `measure` gives, of which no more start after `budget` seconds.
double median_of(std::size_t runs, double budget, auto measure) {
  std::vector<double> times;
  double total = 0;
  while (times.size() < runs && total < budget) total += times.emplace_back(measure());
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

double median_seconds(auto work) {
  return median_of(5, 0.5, [&] { return seconds_of(work); });
}

}  // namespace indwell::bench
