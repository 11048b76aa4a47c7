// What the stencil's front asks of a device.
#pragma once

#include <memory>

#include "indwell/stencil.hpp"
#include "stencil/formula.hpp"

namespace indwell::stepping {

/// Some steps, on dense grids of the engine's shape on its device. They need only their type's alignment.
///
/// `from` is `to`, `spare`, or a third grid, which is then only read. `spare` is null only where one step
/// leads from a third grid to `to`.
template <class Value>
struct Leg {
  const Value* from = nullptr;
  Value *to = nullptr, *spare = nullptr;
  const Value* source = nullptr;
  Weights<Value> weights = {};
  Boundaries boundaries = {};
  std::int64_t steps = 1;
  /// Ends the leg after the first step in which no cell's `abs(new - old)` is above this.
  std::optional<Value> tolerance = {};
  /// Without this or a tolerance, a GPU only queues the leg.
  bool check_finite = true;

  /// Where the first of so many passes writes, so that the last writes to `to` if it can.
  [[nodiscard]] Value* first_target(std::int64_t passes) const {
    return from == to || (from != spare && passes % 2 == 0) ? spare : to;
  }
  [[nodiscard]] Value* target_after(const Value* last) const { return last == to ? spare : to; }
};

template <class Value>
struct Outcome {
  /// `to` or, where getting there would have taken a copy, `spare`.
  Value* grid = nullptr;
  std::int64_t steps = 0;
  /// With a tolerance, the largest `abs(new - old)` in the last step.
  Value change = 0;
  /// False if `check_finite` found NaN or infinity in `grid`. Stepped cells never recover from either.
  bool finite = true;
};

/// One call's work on grids of one shape. A GPU orders all of it on the call's stream.
template <class Value>
class Engine {
 public:
  virtual ~Engine() = default;

  /// A dense grid, uninitialised, that lasts as long as the engine.
  virtual Grid<Value> allocate() = 0;
  /// The grids do not overlap. Those on the engine's device have any strides. A GPU also copies between two
  /// dense grids of which one is elsewhere.
  virtual void copy(Grid<const Value> from, Grid<Value> to) = 0;
  /// Of a dense grid on the engine's device.
  virtual bool all_finite(const Value* grid) = 0;
  virtual Outcome<Value> advance(const Leg<Value>& leg) = 0;
  /// Returns when all work so far has ended.
  virtual void wait() {}
};

template <class Value>
std::unique_ptr<Engine<Value>> cpu_engine(const Extents& shape, int threads);

template <class Value>
std::unique_ptr<Engine<Value>> gpu_engine(const Extents& shape, Device device, const RunOptions& run);

/// Whether the card can hold this many more bytes.
bool gpu_has_room(Device device, std::int64_t bytes);

}  // namespace indwell::stepping
