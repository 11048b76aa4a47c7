#include "cli/stencil_files.hpp"

#include <fmt/format.h>

#include "cli/command.hpp"
#include "io/npy.hpp"
#include "io/table/text.hpp"

namespace indwell::cli {

namespace fs = std::filesystem;

StencilFiles::Format StencilFiles::format_for(const fs::path& path) {
  constexpr auto extensions = spelt(".npy", ".vti", ".vtk", ".png");
  const auto* found =
      std::ranges::find(extensions, path.has_extension() ? io::fold(path.extension().string()) : ".npy");
  if (found != extensions.end()) return static_cast<Format>(found - extensions.begin());
  throw UsageError(fmt::format(
      "{} is in no format that stencil writes; end its name in .npy, .vti, .vtk or .png", path.string()));
}

StencilFiles::StencilFiles(const StencilPaths& paths, const StencilOptions& options,
                           std::optional<SliceRequest> slice)
    : paths_(paths), format_(format_for(paths.output)), request_(slice.value_or(SliceRequest{})) {
  if (paths.output.empty() && paths.picture.empty())
    throw UsageError("the result would go nowhere; give -o FILE (- for standard output)");
  if (!paths.output.empty()) {
    output_.emplace(paths.output);
    // Only a grid that can be read again may take the input's place.
    refuse_to_replace(paths.output, {format_ == Format::npy ? "" : paths.input, paths.source});
  }
  if (!paths.picture.empty()) {
    picture_.emplace(paths.picture);
    refuse_to_replace(paths.picture, {paths.input, paths.source, paths.output});
    if (output_ && output_->is_stdout() && picture_->is_stdout())
      throw UsageError("the grid and its picture cannot share standard output; name a file for one");
  }
  if (slice && !draws())
    throw UsageError("--slice chooses what a picture shows; ask for one with --png FILE");

  if (options.snapshot_every == 0) return;
  if (!fs::path(paths.output).has_extension())
    throw UsageError("snapshots take their name and format from the output; give one as in -o later.npy");
  step_digits_ = std::max<std::size_t>(
      6, std::to_string(options.steps.value_or(options.until ? 999'999'999 : 1)).size());
  check_snapshots(options.snapshot_every, options.steps);
  if (format_ == Format::vti) {
    collection_ = fs::path(paths.output).replace_extension(".pvd");
    check_companion(collection_);
  }
}

fs::path StencilFiles::snapshot_path(std::int64_t step) const {
  fs::path path = paths_.output;
  return path.replace_filename(
      fmt::format("{}_{:0{}}{}", path.stem().string(), step, step_digits_, path.extension().string()));
}

void StencilFiles::check_companion(const std::string& path) const {
  const io::OutputFile writable(path);
  refuse_to_replace(path, {paths_.input, paths_.source, paths_.output, paths_.picture});
}

void StencilFiles::check_snapshots(std::int64_t every, std::optional<std::int64_t> limit) const {
  // Steps may be countless, so go by the names that could clash.
  const auto check_if_due = [&](const fs::path& name) {
    const std::string stem = name.stem();
    std::int64_t step = 0;
    std::from_chars(stem.data() + (stem.rfind('_') + 1), stem.data() + stem.size(), step);
    if (step > 0 && step % every == 0 && step <= limit.value_or(step) &&
        snapshot_path(step).filename() == name.filename())
      check_companion(snapshot_path(step));
  };
  check_if_due(snapshot_path(every));
  check_if_due(paths_.picture);
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::absolute(paths_.output).parent_path()))
    check_if_due(entry.path());
}

void StencilFiles::prepare_for(const Extents& shape) {
  if (draws()) slice_ = request_.of(shape);
  if ((format_ == Format::vti || format_ == Format::vtk) && std::ranges::max(shape) > io::longest_vtk_axis)
    throw InputError("VTK holds fewer than 2^31 cells along an axis; write a .npy file");
}

template <class Value>
std::optional<ValueRange> StencilFiles::write(io::OutputFile& file, Grid<const Value> grid) const {
  switch (format_) {
    case Format::png: return write_picture(file, grid, slice_);
    case Format::vti: io::write_vti(file, grid); break;
    case Format::vtk: io::write_legacy_vtk(file, grid); break;
    case Format::npy:
      io::write_npy_header(file, grid.shape, sizeof(Value));
      io::write_floats(file, std::span(grid.data, static_cast<std::size_t>(grid.size())));
  }
  return std::nullopt;
}

template <class Value>
void StencilFiles::save_snapshot(Grid<const Value> grid, std::int64_t step) {
  const fs::path path = snapshot_path(step);
  io::OutputFile file(path);
  snapshots_.push_back({{step, path}, write(file, grid)});
  file.commit();
}

template <class Value>
void StencilFiles::save_result(Grid<const Value> grid, std::int64_t step) {
  if (output_) {
    if (const std::optional<ValueRange> range = write(*output_, grid))
      drawn_ = {{step, paths_.output}, range};
  }
  if (picture_) drawn_ = {{step, paths_.picture}, write_picture(*picture_, grid, slice_)};
  std::optional<io::OutputFile> collection;
  if (!collection_.empty()) {
    std::vector<io::TimeStep> series(snapshots_.begin(), snapshots_.end());
    if (series.empty() || series.back().step < step) series.push_back({step, paths_.output});
    io::write_collection(collection.emplace(collection_), series);
  }
  for (std::optional<io::OutputFile>* file : {&output_, &picture_, &collection}) {
    if (*file) (*file)->commit();
  }
}

template void StencilFiles::save_snapshot(Grid<const float>, std::int64_t);
template void StencilFiles::save_snapshot(Grid<const double>, std::int64_t);
template void StencilFiles::save_result(Grid<const float>, std::int64_t);
template void StencilFiles::save_result(Grid<const double>, std::int64_t);

}  // namespace indwell::cli
