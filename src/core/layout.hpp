// Where the values of an array with three strided axes lie in memory.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "indwell/device.hpp"

namespace indwell::layout {

struct Axis {
  std::int64_t extent, stride;

  /// How far its last value lies from its first.
  [[nodiscard]] std::int64_t reach() const { return (extent - 1) * stride; }
};

using Axes = std::array<Axis, 3>;

/// If so, no count of its values or bytes overflows, and the functions below may be used.
inline bool could_fit_in_memory(const Axes& axes, std::size_t value_bytes) {
  double values = 1, reach = 0;
  for (const Axis axis : axes) {
    const double extent = std::max(static_cast<double>(axis.extent), 1.0);
    values *= extent;
    reach += (extent - 1) * std::abs(static_cast<double>(axis.stride));
  }
  return std::max(values, reach) * static_cast<double>(value_bytes) <= 0x1p62;
}

/// Indices into `axes`, from the shortest stride to the longest.
inline std::array<int, 3> inner_to_outer(const Axes& axes) {
  std::array order = {0, 1, 2};
  const auto step = [&](int axis) { return axes[axis].extent > 1 ? std::abs(axes[axis].stride) : 0; };
  for (const int first : {0, 1, 0}) {
    if (step(order[first]) > step(order[first + 1])) std::swap(order[first], order[first + 1]);
  }
  return order;
}

/// Each axis must step over all that the shorter ones cover, as in any slice of a dense array.
inline bool overlaps_itself(const Axes& axes) {
  std::int64_t covered = 0;
  for (const int index : inner_to_outer(axes)) {
    const Axis axis = axes[index];
    if (axis.extent > 1 && std::abs(axis.stride) <= covered) return true;
    covered += std::abs(axis.reach());
  }
  return false;
}

/// The memory from an array's lowest value to its highest, in values. The array must not be empty.
struct Span {
  std::int64_t first = 0;  ///< counted from the array's `data`, so never positive
  std::int64_t size = 1;

  explicit Span(const Axes& axes) {
    for (const Axis axis : axes) {
      if (axis.reach() < 0) first += axis.reach();
      size += std::abs(axis.reach());
    }
  }
};

template <class Value>
bool spans_meet(const Value* one_data, Span one, const Value* other_data, Span other) {
  const auto begin = [](const Value* data, Span span) {
    return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) / sizeof(Value)) + span.first;
  };
  const std::int64_t lead = begin(one_data, one) - begin(other_data, other);
  return lead < other.size && -lead < one.size;
}

inline bool same_memory(Device one, Device other) {
  return one == other || !(one.is_cuda() || other.is_cuda());
}

}  // namespace indwell::layout
