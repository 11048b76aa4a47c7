// Power, from a counter of energy. A card's own reading of power is a one-second average, which lags the
// work.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace indwell::measure {

/// The joules used so far, which may rise only every 100 ms. It throws an `Error` if it cannot be read.
using EnergyCounter = std::function<double()>;

/// Finds the power between the first and the last rise of a counter. Readings at other moments would be stale
/// by up to a whole period.
class Ticks {
 public:
  void add(double seconds, double joules);
  /// Throws unless the counter rose twice.
  [[nodiscard]] double watts() const;

 private:
  struct Reading {
    double seconds = 0, joules = 0;
  };

  std::optional<double> previous_;
  int rises_ = 0;
  Reading first_, last_;
};

struct Power {
  double idle_watts = 0, total_watts = 0;

  [[nodiscard]] double delta_watts() const { return total_watts - idle_watts; }
};

struct Sustained {
  double units_per_second = 0;
  std::optional<Power> power;
  std::string problem;  ///< why there is no `power`
};

/// How long each part of a measurement lasts, in seconds.
struct PowerPlan {
  double idle = 0.6;
  double ramp = 0.3;  ///< for the clocks to rise
  double work = 1.5;
  double unmetered_work = 0.5;
};

class PowerMeter {
 public:
  /// Repeats something for about that many seconds, and returns how many units it did in each.
  using Work = std::function<double(double seconds)>;

  /// Measures the idle power, so make it before any work. An `Error` from `open` becomes the `problem`.
  explicit PowerMeter(const std::function<EnergyCounter()>& open, PowerPlan plan = {});

  [[nodiscard]] Sustained sustain(const Work& work);

 private:
  /// If the counter fails, drops it and notes the problem.
  double watts_during(const std::function<void()>& activity);

  PowerPlan plan_;
  EnergyCounter counter_;
  std::string problem_;
  double idle_watts_ = 0;
};

}  // namespace indwell::measure
