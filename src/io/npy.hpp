// NumPy's .npy format.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "io/file.hpp"

namespace indwell::io {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

template <class Value>
constexpr std::string_view type_name = sizeof(Value) == 4 ? "float32" : "float64";

/// Reverses the bytes of each item.
void swap_byte_order(std::span<char> bytes, std::size_t item_size);

/// Reads an array of floats, integers or booleans, in either byte order.
class NpyReader {
 public:
  template <class Value>
  using Converter = void (*)(const char* items, std::span<Value> values);
  using Converters = std::tuple<Converter<float>, Converter<double>>;

  /// Reads the header, and refuses one that claims more than the file holds.
  explicit NpyReader(InputFile& file);

  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  /// Whether the first index varies fastest.
  [[nodiscard]] bool fortran_order() const { return fortran_order_; }
  /// How many values the header gives.
  [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(size_); }
  /// NumPy's name for the values' type, such as "float64".
  [[nodiscard]] std::string_view type() const { return type_; }
  [[nodiscard]] bool big_endian() const { return big_endian_; }
  /// Throws if more values follow than the header gives. It is the last call, as it drains a pipe.
  void refuse_surplus();
  /// Reads the next values, in the file's order.
  void read(std::span<float> values);
  void read(std::span<double> values);

 private:
  void parse_header(std::string_view header);
  void read_items(std::span<char> bytes);
  template <class Value>
  void read_values(std::span<Value> values);
  [[noreturn]] void fail_as_truncated(std::uint64_t bytes) const;

  InputFile& file_;
  std::vector<std::int64_t> shape_;
  bool fortran_order_ = false, big_endian_ = false;
  std::string_view type_;
  std::size_t item_size_ = 0;
  double size_ = 1;
  std::uint64_t bytes_read_ = 0;
  Converters converters_;
  std::vector<char> bytes_;
};

/// Starts an array of floats or doubles, whose values then follow in row-major order through `write_floats`.
void write_npy_header(OutputFile& file, std::span<const std::int64_t> shape,
                      std::size_t value_size = sizeof(float));

inline void write_floats(OutputFile& file, std::span<const float> values) {
  file.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

inline void write_floats(OutputFile& file, std::span<const double> values) {
  file.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

}  // namespace indwell::io
