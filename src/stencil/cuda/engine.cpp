// Turns a leg into passes, all queued before the host looks at any of them.
#include "stencil/engine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <utility>
#include <vector>

#include "core/cuda/host_page.hpp"
#include "core/cuda/strided_copy.hpp"
#include "core/cuda/transfer.hpp"
#include "indwell/error.hpp"
#include "stencil/cuda/pass.hpp"
#include "stencil/job.hpp"

namespace indwell::stepping {
namespace {

/// What the passes of a leg with a tolerance write down: the last step's change, and their words of movement.
template <class Value>
class Movement {
  static constexpr std::size_t first_word = sizeof(Value) / sizeof(unsigned) + 1;

 public:
  Movement(const gpu::Scope& scope, std::span<Pass<Value>> passes, Value tolerance)
      : words_(first_word + passes.size()),
        memory_(scope.keep(words_.size() * sizeof(unsigned), "use the CPU")) {
    words_[first_word - 1] = all_moved;
    scope.copy(words_.data(), on_card(), words_.size());
    unsigned* word = on_card() + first_word;
    for (Pass<Value>& pass : passes) pass.watch = {.tolerance = tolerance, .moved = word++};
    passes.back().watch.change = reinterpret_cast<Value*>(on_card());
  }

  void download(const gpu::Scope& scope) { words_ = scope.download(on_card(), words_.size()); }

  [[nodiscard]] unsigned of(std::size_t pass) const { return words_[first_word + pass]; }

  [[nodiscard]] Value last_change() const {
    Value change = 0;
    std::memcpy(&change, words_.data(), sizeof(Value));
    return change;
  }

 private:
  [[nodiscard]] unsigned* on_card() const { return reinterpret_cast<unsigned*>(memory_.get()); }

  std::vector<unsigned> words_;
  gpu::Memory memory_;
};

template <class Value>
class GpuEngine final : public Engine<Value> {
 public:
  GpuEngine(const Extents& shape, Device device, const RunOptions& run)
      : shape_(shape), scope_(device, run.stream), threads_(run.threads) {
    if (std::ranges::max(shape) > INT_MAX) {
      throw InputError(fmt::format("a GPU takes at most {} cells along an axis; use the CPU", INT_MAX));
    }
  }

  Grid<Value> allocate() override {
    Grid<Value> grid{.shape = shape_, .device = scope_.device()};
    grid.data = scope_.allocate<Value>(grid.size());
    return grid;
  }

  void copy(Grid<const Value> from, Grid<Value> to) override {
    if (is_dense(from) && is_dense(to)) {
      return gpu::transfer(scope_, from.data, to.data, to.size() * sizeof(Value), threads_);
    }
    gpu::copy_strided(scope_, from.data, axes_of(from), to.data, axes_of(to));
  }

  bool all_finite(const Value* grid) override {
    return gpu::all_finite(scope_, grid, shape_[0] * shape_[1] * shape_[2]);
  }

  void wait() override { scope_.wait(); }

  Outcome<Value> advance(const Leg<Value>& leg) override {
    const Plan plan = leg.steps == 1 ? Plan{}
                                     : plan_for({shape_, leg.boundaries, sizeof(Value), leg.source != nullptr,
                                                 leg.steps > levels && !leg.tolerance, scope_.limits()});
    std::vector<Pass<Value>> passes = passes_of(leg, plan.most_steps());
    std::optional<Movement<Value>> movement;
    if (leg.tolerance) movement.emplace(scope_, std::span(passes), *leg.tolerance);
    std::optional<gpu::HostPage> page;
    int*& overflowed = passes.back().watch.overflowed;
    if (leg.check_finite) overflowed = static_cast<int*>(page.emplace(scope_).data());
    for (const Pass<Value>& pass : passes) launch(pass, plan);

    Outcome<Value> outcome{.grid = passes.back().to, .steps = leg.steps};
    if (movement) {
      movement->download(scope_);
      outcome.change = movement->last_change();
      std::int64_t done = 0;
      for (std::size_t index = 0; index + 1 < passes.size(); done += passes[index++].steps) {
        if (movement->of(index) == all_moved) continue;
        // This pass may have gone too far. The later ones did nothing, so its input is whole.
        Leg<Value> rest = leg;
        rest.from = passes[index].from;
        rest.steps = std::countr_one(movement->of(index)) + 1;
        outcome = advance(rest);
        outcome.steps += done;
        return outcome;
      }
    }
    if (overflowed != nullptr) {
      scope_.wait();
      outcome.finite = *overflowed == 0;
    }
    return outcome;
  }

 private:
  [[nodiscard]] std::vector<Pass<Value>> passes_of(const Leg<Value>& leg, int most_steps) const {
    std::vector<Pass<Value>> passes;
    const auto add = [&](std::int64_t steps) {
      passes.push_back(
          {nullptr, nullptr, leg.source, shape_, leg.weights, leg.boundaries, static_cast<int>(steps)});
      return steps;
    };
    // Only a single step can clear a `zero` face, or measure the change.
    std::int64_t left = leg.steps - (leg.tolerance ? 1 : 0);
    if (left > 0 && std::ranges::count(leg.boundaries, Boundary::zero) > 0) left -= add(1);
    while (left > 0) left -= add(std::min<std::int64_t>(left, most_steps));
    if (leg.tolerance) add(1);

    const Value* from = leg.from;
    Value* to = leg.first_target(std::ssize(passes));
    for (Pass<Value>& pass : passes) {
      pass.from = from;
      from = pass.to = std::exchange(to, leg.target_after(to));
      pass.aligned = rows_are_aligned(pass);
    }
    return passes;
  }

  void launch(const Pass<Value>& pass, const Plan& plan) const {
    if (pass.steps > 1 && plan.bricks) return launch_resident(scope_, pass, *plan.bricks);
    if (pass.steps > 1 && plan.tiling) return launch_sweep(scope_, pass, *plan.tiling);
    launch_step(scope_, pass);
  }

  static bool rows_are_aligned(const Pass<Value>& pass) {
    const auto bits = [](const Value* grid) { return reinterpret_cast<std::uintptr_t>(grid); };
    return (bits(pass.from) | bits(pass.to) | bits(pass.source) | pass.shape[2] * sizeof(Value)) % 16 == 0;
  }

  Extents shape_;
  gpu::Scope scope_;
  int threads_;
};

}  // namespace

template <class Value>
std::unique_ptr<Engine<Value>> gpu_engine(const Extents& shape, Device device, const RunOptions& run) {
  return std::make_unique<GpuEngine<Value>>(shape, device, run);
}

template std::unique_ptr<Engine<float>> gpu_engine(const Extents&, Device, const RunOptions&);
template std::unique_ptr<Engine<double>> gpu_engine(const Extents&, Device, const RunOptions&);

bool gpu_has_room(Device device, std::int64_t bytes) {
  return static_cast<std::size_t>(bytes) <= gpu::Scope(device, nullptr).free_bytes();
}

}  // namespace indwell::stepping
