// The threads of one call, with its clock and its cancellation.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "core/simd.hpp"
#include "core/threads.hpp"
#include "indwell/language_model.hpp"

namespace indwell::llm::cpu {

/// On a cache line, and on huge pages if it is large.
inline Matrix allocate(std::int64_t bytes) { return {ceil_div<std::int64_t>(bytes, sizeof(float)), 1}; }

class Workers {
 public:
  Workers(int threads, std::function<bool()> cancelled) : team_(threads), cancelled_(std::move(cancelled)) {}

  [[nodiscard]] int size() const { return team_.size(); }

  /// As `Team::for_each`. What the caller then spends on the others' indices counts as waiting.
  template <class Body>
  void for_each(int count, const Body& body) {
    team_.for_each(count, [&](int index, int member) {
      const FlushDenormals flush;
      body(index, member);
      if (member == 0) charge(operation_);
    });
    if (count > 1 && size() > 1) charge(Operation::waiting);
  }

  /// Calls `body(begin, end, member)` on ranges that cover `count` items, and start at multiples of `unit`.
  /// All the items take about as long as reading `bytes`.
  template <class Body>
  void for_ranges(int count, int unit, std::int64_t bytes, const Body& body) {
    const std::int64_t units = ceil_div(count, unit);
    const int parts = parts_for(units, bytes);
    const auto start = [&](int part) {
      return std::min(static_cast<int>(part * units / parts) * unit, count);
    };
    for_each(parts, [&](int part, int member) { body(start(part), start(part + 1), member); });
  }

  /// Throws `Cancelled` if the caller wants that. For the calling thread only.
  void poll();

  void start_timing();
  /// The time from now on is this operation's.
  void begin(Operation operation) { charge(std::exchange(operation_, operation)); }
  OperationTimes end_timing();

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] int parts_for(std::int64_t units, std::int64_t bytes) const;

  void charge(Operation operation) {
    if (!timing_) return;
    const Clock::time_point now = Clock::now();
    times_[static_cast<int>(operation)] += std::chrono::duration<double>(now - charged_).count();
    charged_ = now;
  }

  Team team_;
  std::function<bool()> cancelled_;
  bool timing_ = false;
  Operation operation_ = Operation::sampling;
  Clock::time_point polled_, charged_;
  OperationTimes times_ = {};
};

}  // namespace indwell::llm::cpu
