// The loops over cells, which are compiled for each SIMD level.
#pragma once

#include <cstdint>

#include "core/simd.hpp"
#include "indwell/stencil.hpp"
#include "stencil/formula.hpp"

namespace indwell::stepping::cpu {

using Index = std::int64_t;

/// Which of the grid's axes run across planes, across rows, and along a row. Short rows would waste a vector,
/// so a grid that has them is turned.
enum class Axes : std::uint8_t { zyx, zxy, yxz };

/// So many planes are stepped together, which saves loading each of them three times.
constexpr int stacked_planes = 4;

/// One step of some rows, at the same place in one plane or in a stack. Pointers are to the first cell.
template <class Value>
struct Patch {
  int planes;
  Index rows, width;
  const Value* in[stacked_planes + 2];  ///< from the plane before the first to the one after the last
  Value* out[stacked_planes];
  const Value* source[stacked_planes];  ///< the first is null if there is none
  Index in_pitch, out_pitch, source_pitch;
  Index row_before, row_after;  ///< offsets of a cell's neighbours
  /// Whether a row's end is the grid's, where `ends` applies. Otherwise the cell beyond it is read.
  bool starts_at_face, stops_at_face;
  Boundary ends;
};

template <class Value>
struct Rows {
  const Value* data;
  Index pitch;
};

template <class Value>
struct Kernels {
  /// Only `Axes::zyx` takes a stack.
  void (*step)(const Patch<Value>& patch, const Weights<Value>& weights, Axes axes);
  /// The largest absolute difference that is a number.
  Value (*largest_change)(Rows<Value> before, Rows<Value> after, Index rows, Index width);
  bool (*all_finite)(Rows<Value> values, Index rows, Index width);
};

template <SimdLevel Level, class Value>
Kernels<Value> kernels();

}  // namespace indwell::stepping::cpu
