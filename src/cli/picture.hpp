// A slice of a grid as a PNG. It stands here so that the library need not link to libpng.
#pragma once

#include "indwell/stencil.hpp"
#include "io/file.hpp"

namespace indwell::cli {

/// The cells at one index of an axis. Of the other two axes, the first runs down and the second across.
struct Slice {
  int axis = 0;
  std::int64_t index = 0;

  [[nodiscard]] int down() const { return axis == 0 ? 1 : 0; }
  [[nodiscard]] int across() const { return axis == 2 ? 1 : 2; }
};

/// A slice as the user asks for it: the middle by default, and a negative index counts from the end.
struct SliceRequest {
  int axis = 0;
  std::optional<std::int64_t> index;

  /// Throws unless a grid of this shape has the slice, and a picture can hold it.
  [[nodiscard]] Slice of(const Extents& shape) const;
};

/// As in "2", "0:17" or "z:-1".
void parse(const std::string& text, SliceRequest& slice);

struct ValueRange {
  double least = 0, most = 0;
};

/// Draws a pixel for each cell, and returns the values at the two ends of the colour map. All are finite.
template <class Value>
ValueRange write_picture(io::OutputFile& file, Grid<const Value> grid, Slice slice);

}  // namespace indwell::cli
