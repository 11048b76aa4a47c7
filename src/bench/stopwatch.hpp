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

/// The median of up to five runs, of which no more start after half a second.
double median_seconds(auto work) {
  std::vector<double> times;
  double total = 0;
  while (times.size() < 5 && total < 0.5) total += times.emplace_back(seconds_of(work));
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

}  // namespace indwell::bench
