// Reads a 3D grid from a .npy file.
#pragma once

#include "indwell/stencil.hpp"
#include "io/npy.hpp"

namespace indwell::io {

class GridFile {
 public:
  /// Reads the header, and refuses an array that a stencil cannot step.
  explicit GridFile(const std::filesystem::path& path);

  [[nodiscard]] const std::string& name() const { return file_.name(); }
  [[nodiscard]] const Extents& shape() const { return shape_; }
  /// NumPy's name for the values' type.
  [[nodiscard]] std::string_view type() const { return reader_.type(); }
  [[nodiscard]] bool fortran_order() const { return reader_.fortran_order(); }

  /// Fills `values`, which has room for every cell, in the file's order.
  template <class Value>
  Grid<Value> read(Value* values) {
    reader_.read(std::span(values, static_cast<std::size_t>(reader_.size())));
    reader_.refuse_surplus();
    if (fortran_order()) return {values, shape_, {1, shape_[0], shape_[0] * shape_[1]}};
    return {values, shape_};
  }

 private:
  InputFile file_;
  NpyReader reader_;
  Extents shape_ = {};
};

}  // namespace indwell::io
