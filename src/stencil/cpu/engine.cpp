#include "stencil/engine.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "core/host_memory.hpp"
#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "stencil/cpu/tile.hpp"

namespace indwell::stepping {
namespace cpu {
namespace {

template <class Value>
class CpuEngine final : public Engine<Value> {
 public:
  CpuEngine(const Extents& shape, int threads)
      : shape_(shape),
        cells_(shape[0] * shape[1] * shape[2]),
        kernels_(with_simd_level([](auto level) { return kernels<decltype(level)::value, Value>(); })),
        team_(allowed_threads(threads)),
        workspaces_(team_.size()) {}

  Grid<Value> allocate() override {
    io::require_memory(static_cast<double>(cells_) * sizeof(Value), "a second grid", "use a smaller grid");
    return {grids_.emplace_back().reserve(cells_), shape_};
  }

  void copy(Grid<const Value> from, Grid<Value> to) override {
    team_.set_active(pieces());
    copy_grid(from, to, team_);
  }

  bool all_finite(const Value* grid) override {
    std::atomic<bool> finite = true;
    team_.set_active(pieces());
    team_.for_each(pieces(), [&](int index, int /*member*/) {
      const FlushDenormals flush;
      const Index first = index * piece;
      if (!kernels_.all_finite({grid + first, 0}, 1, std::min(piece, cells_ - first))) finite = false;
    });
    return finite;
  }

  Outcome<Value> advance(const Leg<Value>& leg) override {
    const Plan plan =
        plan_for({shape_, leg.boundaries, leg.steps, sizeof(Value), leg.source != nullptr, team_.size()});
    team_.set_active(plan.threads);
    Index passes = ceil_div<Index>(leg.steps, plan.depth), steps = leg.steps;
    Outcome<Value> outcome;
    Pass<Value> pass = {leg.from, leg.source, leg.first_target(passes), leg.weights, leg.tolerance};
    while (passes > 0) {
      pass.depth = static_cast<int>(ceil_div(steps - outcome.steps, passes));
      pass.is_last = passes == 1;
      pass.checks_finite = pass.is_last && leg.check_finite;
      Findings<Value> findings;
      run(plan, pass, findings);
      // A pass leaves its input intact, so one that went too far is taken again.
      if (const auto needed = findings.steps_to_settle(pass); needed && outcome.steps + *needed < steps) {
        steps = outcome.steps + *needed;
        passes = 1;
        continue;
      }
      outcome = {pass.to, outcome.steps + pass.depth, findings.changes[pass.depth - 1], findings.finite};
      pass.from = std::exchange(pass.to, leg.target_after(pass.to));
      --passes;
    }
    return outcome;
  }

 private:
  /// Of a copy or a check, so many cells are worth a thread.
  static constexpr Index piece = 1 << 18;

  class Memory {
   public:
    /// What it held before is lost.
    Value* reserve(Index count) {
      if (count > count_) {
        data_ = {static_cast<Value*>(allocate_on_host(count * sizeof(Value))), std::free};
        if (!data_) throw Error(fmt::format("out of memory for {} more cells; use a smaller grid", count));
        count_ = count;
      }
      return data_.get();
    }

   private:
    std::unique_ptr<Value, void (*)(void*)> data_ = {nullptr, std::free};
    Index count_ = 0;
  };

  [[nodiscard]] int pieces() const { return static_cast<int>(ceil_div(cells_, piece)); }

  void run(const Plan& plan, const Pass<Value>& pass, Findings<Value>& findings) {
    team_.for_each(plan.tile_count(), [&](int index, int member) {
      const FlushDenormals flush;
      Tile<Value> tile(plan, kernels_, pass, findings, index);
      tile.run(workspaces_[member].reserve(tile.workspace_size()));
    });
  }

  Extents shape_;
  Index cells_;
  Kernels<Value> kernels_;
  Team team_;
  std::vector<Memory> workspaces_, grids_;
};

}  // namespace
}  // namespace cpu

template <class Value>
std::unique_ptr<Engine<Value>> cpu_engine(const Extents& shape, int threads) {
  return std::make_unique<cpu::CpuEngine<Value>>(shape, threads);
}

template std::unique_ptr<Engine<float>> cpu_engine(const Extents&, int);
template std::unique_ptr<Engine<double>> cpu_engine(const Extents&, int);

}  // namespace indwell::stepping
