// Vectors, matrices and batches of them, in .npy files and in .raw text: a line "ROWS COLS", then the rows.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "indwell/matmul.hpp"
#include "io/array/digits.hpp"
#include "io/file.hpp"

namespace indwell::io {

using Shape = std::vector<std::int64_t>;

/// "3 x 4", or "a vector of 3".
std::string shown(const Shape& shape);

/// Up to three dimensions of `float` or `double` values, on the host.
template <class Value>
struct Array {
  std::string name;
  Shape shape;
  bool fortran_order = false;
  std::shared_ptr<Value> values = {};
  /// NumPy's name for the file's type, or "text".
  std::string_view stored_as = "text";
  /// Of text that was read as `double`.
  std::optional<Digits> digits = {};
  /// What the user should hear about the reading.
  std::vector<std::string> notes = {};

  /// A vector is one row.
  [[nodiscard]] Strided<const Value> matrices() const {
    const auto extent = [&](std::size_t back) {
      return back <= shape.size() ? shape.end()[-static_cast<int>(back)] : 1;
    };
    const std::int64_t batch = extent(3), rows = extent(2), cols = extent(1);
    if (fortran_order) return {values.get(), rows, cols, batch, batch * rows, batch, 1};
    return {values.get(), rows, cols, cols, 1, batch, rows * cols};
  }
};

/// Knows the format by the content. A .npy file of `Value`s is mapped, not copied.
template <class Value>
Array<Value> read_array(const std::filesystem::path& path, const RunOptions& run = {});

enum class ArrayFormat : std::uint8_t { raw, npy };

/// What a name's extension asks for, if that is known. No extension means .raw.
std::optional<ArrayFormat> format_for(const std::filesystem::path& path);

/// Writes dense matrices, rounded if there are `decimals`, and commits the file. Text takes only one matrix,
/// and has no use for `shape`.
void write_array(OutputFile& file, ArrayFormat format, const Strided<const float>& matrices,
                 const Shape& shape, std::optional<int> decimals = {}, const RunOptions& run = {});

}  // namespace indwell::io
