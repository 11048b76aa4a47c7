// The course of a run: the order of its rows, its learning rate, and when it stops.
#pragma once

#include "core/random.hpp"
#include "learn/network/optimizer.hpp"

namespace indwell::network {

enum class Status : std::uint8_t { running, converged, out_of_epochs, diverged };

/// What an epoch adds up, each row times its weight.
struct EpochSums {
  /// The training rows' losses, plus half of l2 times the squared weights before each step.
  double loss = 0;
  /// The validation rows' errors.
  double error = 0;
};

struct EpochRecord {
  double loss = 0, score = 0;
};

/// The part of a run that changes between epochs.
struct Standing {
  int epochs_done = 0;
  int stale_epochs = 0;
  double best = INFINITY;  ///< the lowest loss, or validation error, so far
  float rate = 0;          ///< for the epoch that comes next
  EpochRecord last;
  /// The last epoch has the best validation score yet: keep its parameters.
  bool new_best = false;
  Status status = Status::running;
};

/// The part of a run that is fixed. Plain data, so that a kernel can take it as an argument.
struct Course {
  TrainingOptions options;
  Stepper stepper;
  TrainingClock start;
  int epochs = 0;  ///< the most that this run takes
  int batch = 0;
  int training_rows = 0, validation_rows = 0;
  float mean_weight = 1;         ///< of the training rows
  double validation_weight = 0;  ///< of all validation rows
  Permutation unshuffled;

  /// Maps a position in this run's `epoch` to a training row's number.
  [[nodiscard]] INDWELL_PORTABLE Permutation order(int epoch) const {
    if (!options.shuffle || batch == training_rows) return unshuffled;
    const Random random(options.seed, Purpose::shuffle);
    return unshuffled.keyed(random.branch(static_cast<std::uint64_t>(start.epochs + epoch)));
  }

  [[nodiscard]] INDWELL_PORTABLE Standing begin() const {
    Standing standing;
    standing.rate = static_cast<float>(options.learning_rate);
    set_rate(standing);
    return standing;
  }

  /// Records an epoch, makes the stopping test, and sets the next learning rate.
  INDWELL_PORTABLE void end_epoch(Standing& standing, EpochSums sums) const {
    const bool validating = validation_rows > 0;
    const double loss = sums.loss / (static_cast<double>(training_rows) * mean_weight);
    const double watched = validating ? sums.error / validation_weight : loss;
    standing.last = {loss, 1 - watched};
    standing.epochs_done += 1;
    standing.stale_epochs = watched > standing.best - options.tolerance ? standing.stale_epochs + 1 : 0;
    standing.new_best = validating && watched < standing.best;
    if (watched < standing.best) standing.best = watched;

    if (standing.stale_epochs > options.patience && options.schedule == Schedule::adaptive &&
        standing.rate > 1e-6F) {
      standing.rate /= 5;
      standing.stale_epochs = 0;
    }
    set_rate(standing);
    if (standing.epochs_done == epochs) standing.status = Status::out_of_epochs;
    if (standing.stale_epochs > options.patience) standing.status = Status::converged;
    if (!(::fabs(loss) + ::fabs(watched) < INFINITY)) standing.status = Status::diverged;
  }

 private:
  INDWELL_PORTABLE void set_rate(Standing& standing) const {
    const auto highest = static_cast<float>(options.learning_rate);
    if (options.schedule == Schedule::inverse_scaling) {
      const std::int64_t rows = start.rows + std::int64_t{standing.epochs_done} * training_rows;
      standing.rate = highest / ::powf(static_cast<float>(rows + 1), static_cast<float>(options.decay_power));
    } else if (options.schedule == Schedule::cosine || options.schedule == Schedule::warm_restarts) {
      const auto lowest = static_cast<float>(options.min_learning_rate);
      const float angle = std::numbers::pi_v<float> * cosine_phase(start.epochs + standing.epochs_done);
      standing.rate = lowest + (highest - lowest) * (0.5F + 0.5F * ::cosf(angle));
    }
  }

  /// From 0 at the top of a cosine to 1 at its bottom.
  [[nodiscard]] INDWELL_PORTABLE float cosine_phase(std::int64_t epoch) const {
    std::int64_t period = options.schedule == Schedule::cosine ? options.epochs : options.restart_period;
    if (options.schedule == Schedule::cosine) {
      // `partial_fit` may outlast the schedule, and should go on learning.
      if (epoch >= period) epoch = period - 1;
    } else if (options.restart_growth == 1) {
      epoch %= period;
    } else {
      for (; epoch >= period; period *= options.restart_growth) epoch -= period;
    }
    return static_cast<float>(epoch) / static_cast<float>(period);
  }
};

}  // namespace indwell::network
