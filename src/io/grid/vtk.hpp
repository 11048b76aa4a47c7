// VTK's image formats. A dense grid's cells become points one unit apart, with axis 2 as x and axis 0 as z.
#pragma once

#include <span>

#include "indwell/stencil.hpp"
#include "io/file.hpp"

namespace indwell::io {

/// VTK counts the points along an axis in an `int`.
inline constexpr std::int64_t longest_vtk_axis = INT32_MAX;

template <class Value>
void write_vti(OutputFile& file, Grid<const Value> grid);

template <class Value>
void write_legacy_vtk(OutputFile& file, Grid<const Value> grid);

struct TimeStep {
  std::int64_t step = 0;
  std::filesystem::path file;
};

/// A .pvd file, which makes a time series of the .vti files beside it.
void write_collection(OutputFile& file, std::span<const TimeStep> series);

}  // namespace indwell::io
