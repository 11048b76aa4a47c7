#include "stencil/engine.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "core/host_memory.hpp"
#include "core/simd.hpp"
#include "indwell/error.hpp"
#include "io/memory.hpp"

namespace indwell::stepping {
namespace {

template <class Value>
class CpuEngine final : public Engine<Value> {
 public:
  explicit CpuEngine(const Extents& shape) : shape_(shape), cells_(shape[0] * shape[1] * shape[2]) {}

  Grid<Value> allocate() override {
    const std::size_t bytes = cells_ * sizeof(Value);
    io::require_memory(static_cast<double>(bytes), "another grid", "use a smaller grid");
    grids_.emplace_back(allocate_on_host(bytes), std::free);
    if (!grids_.back()) throw Error("out of memory for another grid; use a smaller grid");
    return {static_cast<Value*>(grids_.back().get()), shape_};
  }

  void copy(Grid<const Value> from, Grid<Value> to) override {
    const auto offset = [](const Extents& at, const Extents& strides) {
      return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2];
    };
    for_each_cell([&](Extents at) { to.data[offset(at, to.strides)] = from.data[offset(at, from.strides)]; });
  }

  bool all_finite(const Value* grid) override {
    return std::all_of(grid, grid + cells_, [](Value value) { return std::isfinite(value); });
  }

  Outcome<Value> advance(const Leg<Value>& leg) override {
    const FlushDenormals flush;
    Outcome<Value> outcome;
    const Value* from = leg.from;
    Value* to = from == leg.to || (from != leg.spare && leg.steps % 2 == 0) ? leg.spare : leg.to;
    while (outcome.steps < leg.steps) {
      outcome = {to, outcome.steps + 1, step(leg, from, to)};
      if (leg.tolerance && outcome.change <= *leg.tolerance) break;
      from = std::exchange(to, to == leg.to ? leg.spare : leg.to);
    }
    outcome.finite = !leg.check_finite || all_finite(outcome.grid);
    return outcome;
  }

 private:
  template <class Body>
  void for_each_cell(const Body& body) const {
    for (std::int64_t z = 0; z < shape_[0]; ++z) {
      for (std::int64_t y = 0; y < shape_[1]; ++y) {
        for (std::int64_t x = 0; x < shape_[2]; ++x) body({z, y, x});
      }
    }
  }

  Value step(const Leg<Value>& leg, const Value* from, Value* to) const {
    const auto index = [&](const Extents& at) { return (at[0] * shape_[1] + at[1]) * shape_[2] + at[2]; };
    Value change = 0;
    for_each_cell([&](Extents at) {
      const auto beside = [&](int axis, int step) {
        Extents other = at;
        other[axis] = leg.boundaries[axis] == Boundary::periodic
                          ? (at[axis] + step + shape_[axis]) % shape_[axis]
                          : std::clamp<std::int64_t>(at[axis] + step, 0, shape_[axis] - 1);
        return from[index(other)];
      };
      const auto on_face = [&](Boundary kind) {
        bool found = false;
        for (int axis = 0; axis < 3; ++axis) {
          found |= leg.boundaries[axis] == kind && (at[axis] == 0 || at[axis] == shape_[axis] - 1);
        }
        return found;
      };
      const Value old = from[index(at)];
      Value sum = leg.weights.begin(beside(0, -1));
      sum = leg.weights.add_plane(sum, old, beside(1, -1), beside(1, 1), beside(2, -1), beside(2, 1));
      if (leg.source != nullptr) sum += leg.source[index(at)];
      sum = leg.weights.finish(sum, beside(0, 1));
      to[index(at)] = on_face(Boundary::zero) ? 0 : on_face(Boundary::fixed) ? old : sum;
      change = std::max(change, std::abs(to[index(at)] - old));
    });
    return change;
  }

  Extents shape_;
  std::int64_t cells_;
  std::vector<std::unique_ptr<void, void (*)(void*)>> grids_;
};

}  // namespace

template <class Value>
std::unique_ptr<Engine<Value>> cpu_engine(const Extents& shape, int /*threads*/) {
  return std::make_unique<CpuEngine<Value>>(shape);
}

template std::unique_ptr<Engine<float>> cpu_engine(const Extents&, int);
template std::unique_ptr<Engine<double>> cpu_engine(const Extents&, int);

}  // namespace indwell::stepping
