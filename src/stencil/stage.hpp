// Brings a call's grids to the device that works on them, dense, and takes the result back.
#pragma once

#include "core/gpu.hpp"
#include "stencil/engine.hpp"
#include "stencil/job.hpp"

namespace indwell::stepping {

/// Adds to the worker's memory only what the caller's grids cannot be: the target, a spare and the source.
/// The other side, host or GPU, gets one grid if some of those there are strided.
template <class Value>
class Stage {
 public:
  Stage(const Grids<Value>& grids, Device worker, const RunOptions& run)
      : grids_(grids), worker_(worker), run_(run), source_(grids.source) {
    if (is_ready(grids.output)) target_ = grids.output;
    if (source_.data != nullptr && (!is_ready(source_) || grids.overlaps_output(source_))) {
      const Grid<Value> copy = engine().allocate();
      transfer(source_, copy);
      source_ = copy;
    }
    load_input();
  }

  /// Makes the input the latest grid.
  void load_input() {
    const Grid<const Value> input = grids_.input;
    if (is_ready(input) && (input.data == target_.data || !grids_.overlaps_output(input))) {
      latest_ = input.data;
    } else {
      transfer(input, own(spare_, worker_));
      latest_ = spare_.data;
    }
  }

  [[nodiscard]] bool latest_is_finite() { return engine().all_finite(latest_); }
  [[nodiscard]] bool source_is_finite() {
    return source_.data == nullptr || engine().all_finite(source_.data);
  }

  /// Fills in the leg's grids, and runs it.
  Outcome<Value> advance(Leg<Value> leg) {
    leg.from = latest_;
    leg.to = own(target_, worker_).data;
    leg.source = source_.data;
    const bool from_third_grid = leg.from != leg.to && leg.from != spare_.data;
    if (leg.steps > 1 || !from_third_grid) leg.spare = own(spare_, worker_).data;
    const Outcome<Value> outcome = engine().advance(leg);
    latest_ = outcome.grid;
    return outcome;
  }

  /// Puts the latest grid in the output. That is only queued if the output is on the GPU that works.
  void deliver() {
    if (latest_ == target_.data && is_ready(grids_.output)) return;
    transfer({.data = latest_, .shape = grids_.input.shape, .device = worker_}, grids_.output);
  }

  void wait() { engine().wait(); }

 private:
  [[nodiscard]] bool is_ready(const Grid<const Value>& grid) const {
    return is_dense(grid) && layout::same_memory(grid.device, worker_);
  }

  Engine<Value>& engine() { return engine_on(worker_); }

  Engine<Value>& engine_on(Device device) {
    if constexpr (gpu::built) {
      if (device.is_cuda()) {
        if (!gpu_) gpu_ = gpu_engine<Value>(grids_.input.shape, device, run_);
        return *gpu_;
      }
    }
    if (!cpu_) cpu_ = cpu_engine<Value>(grids_.input.shape, run_.threads);
    return *cpu_;
  }

  /// Allocates `grid` when it is first needed.
  Grid<Value> own(Grid<Value>& grid, Device device) {
    if (grid.data == nullptr) grid = engine_on(device).allocate();
    return grid;
  }

  /// One of the two is a dense grid on the worker.
  void transfer(const Grid<const Value>& from, const Grid<Value>& to) {
    if (layout::same_memory(from.device, to.device)) return engine().copy(from, to);
    Engine<Value>& link = engine_on(from.device.is_cuda() ? from.device : to.device);
    if (!is_dense(from)) {
      engine_on(from.device).copy(from, own(relay_, from.device));
      link.copy(relay_, to);
    } else if (!is_dense(to)) {
      link.copy(from, own(relay_, to.device));
      link.wait();
      engine_on(to.device).copy(relay_, to);
    } else {
      link.copy(from, to);
    }
    link.wait();
  }

  const Grids<Value>& grids_;
  Device worker_;
  const RunOptions& run_;
  std::unique_ptr<Engine<Value>> cpu_, gpu_;
  Grid<const Value> source_;
  Grid<Value> target_, spare_, relay_;
  const Value* latest_ = nullptr;
};

}  // namespace indwell::stepping
