#include "io/grid/grid_file.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "indwell/error.hpp"
#include "io/array/array.hpp"
#include "io/table/text.hpp"

namespace indwell::io {

GridFile::GridFile(const std::filesystem::path& path) : file_(path), reader_(file_) {
  const Shape& shape = reader_.shape();
  if (shape.size() != shape_.size()) {
    throw InputError(fmt::format("{} has {} ({}), and a grid has 3; reshape it", name(),
                                 counted(shape.size(), "dimension"), shown(shape)));
  }
  if (std::ranges::min(shape) < 3) {
    throw InputError(
        fmt::format("{} is {}; a stencil needs at least 3 cells along each axis", name(), shown(shape)));
  }
  std::ranges::copy(shape, shape_.begin());
}

}  // namespace indwell::io
