#include "io/array/array.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "indwell/error.hpp"
#include "io/array/raw.hpp"
#include "io/npy.hpp"

namespace indwell::io {
namespace {

constexpr std::int64_t block_size = 1 << 14;

template <class Value>
void convert(NpyReader& reader, Array<Value>& array) {
  allocate(array, reader.size());
  std::vector<double> block;
  std::int64_t underflows = 0;
  for (std::int64_t first = 0; first < reader.size(); first += block_size) {
    block.resize(std::min(block_size, reader.size() - first));
    reader.read(block);
    for (Value* to = array.values.get() + first; const double value : block) {
      const Value rounded = *to++ = static_cast<Value>(value);
      underflows += rounded == 0 && value != 0;
      if (!std::isinf(rounded) || std::isinf(value)) continue;
      throw InputError(fmt::format("{} holds {}, which is too large for float32; scale the matrix down",
                                   array.name, value));
    }
  }
  if (reader.type() != type_name<Value>)
    array.notes.push_back(
        fmt::format("converted {} from {} to {}", array.name, reader.type(), type_name<Value>));
  note_underflow(array, underflows);
}

template <class Value>
Array<Value> read_npy(InputFile& file) {
  NpyReader reader(file);
  Array<Value> array{.name = file.name(),
                     .shape = reader.shape(),
                     .fortran_order = reader.fortran_order(),
                     .stored_as = reader.type()};
  if (array.shape.size() > 3) {
    throw InputError(fmt::format("{} has {} dimensions, and a batch of matrices has 3; reshape it",
                                 file.name(), array.shape.size()));
  }
  // An empty array's other extents could be anything.
  double reach = 1;
  for (const std::int64_t extent : array.shape) reach *= std::max(static_cast<double>(extent), 1.0);
  if (reach > 0x1p60)
    throw InputError(
        fmt::format("{} has an impossible shape, {}; save it again", file.name(), shown(array.shape)));

  const std::shared_ptr<char> bytes =
      reader.type() == type_name<Value> && !reader.big_endian() ? file.map() : nullptr;
  if (bytes && reinterpret_cast<std::uintptr_t>(bytes.get()) % alignof(Value) == 0) {
    array.values = std::reinterpret_pointer_cast<Value>(bytes);
  } else {
    convert(reader, array);
  }
  reader.refuse_surplus();
  return array;
}

void write_rounded(OutputFile& file, std::span<const float> values, int decimals) {
  const double scale = std::pow(10.0, decimals);
  std::vector<float> block;
  for (; !values.empty(); values = values.subspan(block.size())) {
    block.resize(std::min<std::size_t>(block_size, values.size()));
    std::ranges::transform(values.first(block.size()), block.begin(), [&](double value) {
      return static_cast<float>(std::nearbyint(value * scale) / scale);
    });
    write_floats(file, block);
  }
}

}  // namespace

std::string shown(const Shape& shape) {
  if (shape.empty()) return "a single number";
  return fmt::format("{}{}", shape.size() == 1 ? "a vector of " : "", fmt::join(shape, " x "));
}

template <class Value>
Array<Value> read_array(const std::filesystem::path& path, const RunOptions& run) {
  InputFile file(path, run);
  return file.peek(npy_magic.size()) == npy_magic ? read_npy<Value>(file) : read_raw<Value>(file, run);
}

template Array<float> read_array(const std::filesystem::path&, const RunOptions&);
template Array<double> read_array(const std::filesystem::path&, const RunOptions&);

std::optional<ArrayFormat> format_for(const std::filesystem::path& path) {
  const std::string extension = fold(path.extension().string());
  if (extension == ".npy") return ArrayFormat::npy;
  if (extension == ".raw" || extension == ".txt" || extension.empty()) return ArrayFormat::raw;
  return std::nullopt;
}

void write_array(OutputFile& file, ArrayFormat format, const Strided<const float>& matrices,
                 const Shape& shape, std::optional<int> decimals, const RunOptions& run) {
  if (format == ArrayFormat::raw) {
    write_raw(file, {matrices.data, matrices.rows, matrices.cols}, decimals, run);
  } else {
    write_npy_header(file, shape);
    const std::span values(matrices.data,
                           static_cast<std::size_t>(matrices.batch * matrices.rows * matrices.cols));
    decimals ? write_rounded(file, values, *decimals) : write_floats(file, values);
  }
  file.commit();
}

}  // namespace indwell::io
