#include "bench/train.hpp"

#include <cmath>
#include <optional>

#include "bench/baselines/shallow_sgd.hpp"
#include "bench/synthetic.hpp"
#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "indwell/error.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::bench {
namespace {

constexpr float rate = 0.002F;
constexpr int largest_batch = 1 << 16;

/// Times ways to do one job.
class TrainContest {
 public:
  TrainContest(const TrainSettings& settings, int rows, int batch, const TrainReporter& report)
      : settings_(settings),
        report_(report),
        set_(convex_set(checked(settings, rows, batch))),
        batch_(batch) {}

  void sequential() { time("sequential", Device::cpu(), 0, train_sequential); }

  void product(Device device) {
    RunOptions run = settings_.run;
    run.device = device;
    time("indwell", device, 0, [&](const ShallowJob& job) {
      Network network = job.start;
      // Its loss is half the squared error, so its rate is double.
      const TrainingOptions options{.epochs = job.epochs,
                                    .batch_size = job.batch,
                                    .shuffle = false,
                                    .optimizer = Optimizer::sgd,
                                    .learning_rate = 2 * job.rate,
                                    .l2 = 0,
                                    .patience = TrainingOptions::never_stop};
      return 2 * fit(network, job.data, options, run).loss_curve.back();
    });
  }

  void naive([[maybe_unused]] Device device) {
    if constexpr (gpu::built) {
      const KernelShape shape;
      time("naive-cuda", device, shape.side,
           [&](const ShallowJob& job) { return train_naive_cuda(job, device, shape); });
    }
  }

  void resident([[maybe_unused]] Device device, [[maybe_unused]] int side) {
    if constexpr (gpu::built) {
      for (const bool tiled : {false, true}) {
        time(tiled ? "resident-tiled" : "resident", device, side,
             [&](const ShallowJob& job) { return train_kernel_per_operation(job, device, {side, tiled}); });
      }
    }
  }

 private:
  static int checked(const TrainSettings& settings, int rows, int batch) {
    if (rows < 1 || settings.epochs < 1 || batch < 1 || batch > largest_batch) {
      throw InputError("the benchmark needs at least one row and one epoch, and a batch from 1 to 65536");
    }
    return rows;
  }

  void time(const char* name, Device device, int side,
            const std::function<double(const ShallowJob&)>& train) {
    TrainResult result{.implementation = name,
                       .device = device,
                       .rows = static_cast<int>(set_.features.rows()),
                       .batch = batch_,
                       .block_side = side};
    train({start_, set_.dataset(), batch_, 1, rate});
    result.seconds = measure::median_seconds(
        [&] { result.loss = train({start_, set_.dataset(), batch_, settings_.epochs, rate}); });
    if (!first_loss_) first_loss_ = result.loss;
    result.agrees = std::abs(result.loss - *first_loss_) <= 1e-3 * *first_loss_;
    report_(result);
  }

  const TrainSettings& settings_;
  const TrainReporter& report_;
  SyntheticSet set_;
  int batch_;
  Network start_ = Network::random({.widths = {32, 256, 1}, .bias = false});
  std::optional<double> first_loss_;
};

}  // namespace

void train_ladder(const TrainSettings& settings, const TrainReporter& report) {
  const std::optional<Device> card = gpu_if_allowed(settings.run.device);
  for (const int rows : settings.rows) {
    TrainContest contest(settings, rows, settings.batch, report);
    contest.sequential();
    contest.product(Device::cpu());
    if (!card) continue;
    contest.naive(*card);
    contest.resident(*card, KernelShape{}.side);
    contest.product(*card);
  }
}

void train_sweep(const TrainSettings& settings, const TrainReporter& report) {
  const std::optional<Device> card = gpu_if_allowed(settings.run.device);
  for (const int rows : settings.rows) {
    for (const int batch : {64, 256, 1024}) {
      TrainContest contest(settings, rows, batch, report);
      contest.product(Device::cpu());
      if (!card) continue;
      for (const int side : {4, 8, 16, 32}) contest.resident(*card, side);
      contest.product(*card);
    }
  }
}

}  // namespace indwell::bench
