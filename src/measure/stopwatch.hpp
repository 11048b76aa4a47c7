#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace indwell::measure {

class Stopwatch {
 public:
  /// Since it was made.
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

double seconds_of(auto work) {
  const Stopwatch clock;
  work();
  return clock.seconds();
}

double least_seconds(int runs, auto work) {
  double least = seconds_of(work);
  for (int run = 1; run < runs; ++run) least = std::min(least, seconds_of(work));
  return least;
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

}  // namespace indwell::measure
