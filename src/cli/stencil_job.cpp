#include "cli/stencil_job.hpp"

#include <fmt/format.h>

#include <cmath>

#include "io/array/array.hpp"
#include "io/grid/grid_file.hpp"
#include "io/memory.hpp"
#include "measure/stopwatch.hpp"
#include "stencil/engine.hpp"

namespace indwell::cli {
namespace {

std::string shown(const Extents& shape) { return io::shown(io::Shape(shape.begin(), shape.end())); }

/// In C order, in memory that `host` owns.
template <class Value>
Grid<Value> load(io::GridFile& file, stepping::Engine<Value>& host, std::vector<std::string>& notes) {
  if (file.type() != io::type_name<Value>) {
    notes.push_back(
        fmt::format("converted {} from {} to {}", file.name(), file.type(), io::type_name<Value>));
    say("Note: " + notes.back());
  }
  const Grid<Value> grid = host.allocate();
  if (!file.fortran_order()) return file.read(grid.data);
  // This grid is gone before the stencil takes its second.
  const auto passing = stepping::cpu_engine<Value>(file.shape(), 1);
  host.copy(file.read(passing->allocate().data), grid);
  return grid;
}

/// With a tolerance, the bar follows the change's logarithm, which diffusion brings down steadily.
ProgressBar::Describe describe_steps(std::optional<double> tolerance) {
  return [tolerance, first = 0.0](std::int64_t done, std::int64_t limit, double change) mutable {
    ProgressBar::Status status{0, fmt::format("step {}", done)};
    if (limit > 0)
      status = {static_cast<double>(done) / static_cast<double>(limit),
                fmt::format("step {}/{}", done, limit)};
    if (!tolerance) return status;
    status.text += fmt::format(", change {:.2e}", change);
    first = std::max(first, change);
    const double fallen = std::log(first / change) / std::log(first / *tolerance);
    if (fallen > status.share_done) status.share_done = std::min(fallen, 1.0);
    return status;
  };
}

template <class Value>
StencilRun step_as(io::GridFile& input, std::optional<io::GridFile>& source_file,
                   const StencilArguments& arguments, StencilFiles& files) {
  const Extents shape = input.shape();
  const bool needs_second = !arguments.common.run.device.is_cuda() || input.fortran_order() ||
                            (source_file && source_file->fortran_order());
  double bytes = sizeof(Value) * (1.0 + needs_second + source_file.has_value());
  for (const std::int64_t extent : shape) bytes *= static_cast<double>(extent);
  io::require_memory(bytes, fmt::format("stepping {} cells of {}", shown(shape), io::type_name<Value>),
                     sizeof(Value) > sizeof(float) ? "use float32, or a smaller grid" : "use a smaller grid");

  std::vector<std::string> notes;
  const auto host = stepping::cpu_engine<Value>(shape, arguments.common.run.threads);
  const Grid<Value> grid = load(input, *host, notes);
  const Grid<Value> source = source_file ? load(*source_file, *host, notes) : Grid<Value>{};

  StencilOptions options = arguments.options;
  double saving_seconds = 0;
  options.snapshot = [&](std::int64_t step) {
    saving_seconds += measure::seconds_of([&] { files.save_snapshot<Value>(grid, step); });
  };
  ProgressBar bar("Stepping");
  const measure::Stopwatch clock;
  const StencilResult result =
      stencil(grid, grid, options, source, bar.watch(arguments.common.run, describe_steps(options.until)));
  const double seconds = clock.seconds() - saving_seconds;
  files.save_result<Value>(grid, result.steps);
  return {result, shape, io::type_name<Value>, seconds, notes};
}

}  // namespace

StencilRun step_file(const StencilArguments& arguments, StencilFiles& files) {
  io::GridFile input(arguments.paths.input);
  std::optional<io::GridFile> source;
  if (!arguments.paths.source.empty() && source.emplace(arguments.paths.source).shape() != input.shape()) {
    throw InputError(fmt::format("{} is {}, but {} is {}; give --source a field of the grid's shape",
                                 source->name(), shown(source->shape()), input.name(), shown(input.shape())));
  }
  files.prepare_for(input.shape());
  const bool narrow = input.type() == "float32" || input.type() == "float16";
  return (narrow ? step_as<float> : step_as<double>)(input, source, arguments, files);
}

}  // namespace indwell::cli
