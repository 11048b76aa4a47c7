// The files that `indwell stencil` writes.
#pragma once

#include <vector>

#include "cli/picture.hpp"
#include "io/grid/vtk.hpp"

namespace indwell::cli {

/// Names as the user gave them. One that was not given is empty.
struct StencilPaths {
  std::string input, source, output, picture;
};

struct SavedGrid : io::TimeStep {
  /// If the file is a picture.
  std::optional<ValueRange> range;
};

class StencilFiles {
 public:
  /// Refuses at once a file that cannot be written, or that would replace one that it must not.
  StencilFiles(const StencilPaths& paths, const StencilOptions& options, std::optional<SliceRequest> slice);

  /// Refuses a shape that the files cannot hold.
  void prepare_for(const Extents& shape);

  template <class Value>
  void save_snapshot(Grid<const Value> grid, std::int64_t step);
  /// Writes all the other files, and only then replaces any.
  template <class Value>
  void save_result(Grid<const Value> grid, std::int64_t step);

  [[nodiscard]] bool takes_stdout() const {
    return (output_ && output_->is_stdout()) || (picture_ && picture_->is_stdout());
  }
  [[nodiscard]] Slice slice() const { return slice_; }
  [[nodiscard]] const std::vector<SavedGrid>& snapshots() const { return snapshots_; }
  /// The result's picture, once there is one.
  [[nodiscard]] const std::optional<SavedGrid>& drawn() const { return drawn_; }
  /// The .pvd file's name, or nothing.
  [[nodiscard]] const std::string& collection() const { return collection_; }

 private:
  enum class Format : std::uint8_t { npy, vti, vtk, png };

  static Format format_for(const std::filesystem::path& path);
  [[nodiscard]] bool draws() const { return picture_ || format_ == Format::png; }
  [[nodiscard]] std::filesystem::path snapshot_path(std::int64_t step) const;
  void check_companion(const std::string& path) const;
  void check_snapshots(std::int64_t every, std::optional<std::int64_t> limit) const;
  template <class Value>
  std::optional<ValueRange> write(io::OutputFile& file, Grid<const Value> grid) const;

  StencilPaths paths_;
  Format format_;
  SliceRequest request_;
  Slice slice_;
  std::size_t step_digits_ = 0;
  std::optional<io::OutputFile> output_, picture_;
  std::string collection_;
  std::vector<SavedGrid> snapshots_;
  std::optional<SavedGrid> drawn_;
};

}  // namespace indwell::cli
