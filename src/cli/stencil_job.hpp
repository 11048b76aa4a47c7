// What `indwell stencil` does between its arguments and its report.
#pragma once

#include "cli/command.hpp"
#include "cli/stencil_files.hpp"

namespace indwell {
constexpr auto names_of(Boundary) { return spelt("fixed", "zero", "periodic", "insulated"); }
}  // namespace indwell

namespace indwell::cli {

struct StencilArguments {
  Common common;
  StencilPaths paths;
  StencilOptions options;
  std::optional<double> heat;
  std::optional<SliceRequest> slice;
};

struct StencilRun : StencilResult {
  Extents shape = {};
  std::string_view type;
  /// Without reading and writing.
  double seconds = 0;
  std::vector<std::string> notes;
};

/// Reads the grid, steps it in place, and saves it. Holds at most two grids and the source.
StencilRun step_file(const StencilArguments& arguments, StencilFiles& files);

}  // namespace indwell::cli
