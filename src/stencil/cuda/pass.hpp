// One trip of a GPU over the grid.
#pragma once

#include "core/cuda/runtime.hpp"
#include "stencil/cuda/plan.hpp"
#include "stencil/engine.hpp"

namespace indwell::stepping {

/// A pass's word of movement once each of its steps has moved some cell by more than the tolerance. Bit `s`
/// stands for step `s`, and steps that the pass does not take count as having moved.
inline constexpr unsigned all_moved = (1U << levels) - 1;

/// What a pass finds out on the way. Each pointer may be null.
template <class Value>
struct Watch {
  Value tolerance = 0;
  /// The pass's word of movement, which starts at 0. The word before it is that of the pass before, and
  /// unless that is `all_moved` this pass does nothing.
  unsigned* moved = nullptr;
  /// Raised to the largest change of a cell, by `step_once` only.
  Value* change = nullptr;
  /// Set to 1 if the result holds NaN or infinity.
  int* overflowed = nullptr;
};

template <class Value>
struct Pass {
  const Value* from = nullptr;
  Value* to = nullptr;
  const Value* source = nullptr;
  Extents shape = {};
  Weights<Value> weights = {};
  Boundaries boundaries = {};
  int steps = 1;
  /// Every row of every grid starts on a multiple of 16 bytes.
  bool aligned = false;
  Watch<Value> watch = {};
};

/// Takes one step, on any grid.
template <class Value>
void launch_step(const gpu::Scope& scope, const Pass<Value>& pass);

/// Takes up to `levels` steps. It treats a `zero` face as a `fixed` one, which it is after one step.
template <class Value>
void launch_sweep(const gpu::Scope& scope, const Pass<Value>& pass, const Tiling& tiling);

/// Takes any number of steps with the grid on the chip. It treats `zero` as a sweep does, and watches only
/// for overflow.
template <class Value>
void launch_resident(const gpu::Scope& scope, const Pass<Value>& pass, const Bricks& bricks);

}  // namespace indwell::stepping
