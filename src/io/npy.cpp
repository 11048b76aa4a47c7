#include "io/npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "indwell/error.hpp"

namespace indwell::io {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
    return bits >> 15 ? -size : size;
  }
};

template <class T>
void convert(const char* bytes, std::span<double> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    T item;
    std::memcpy(&item, bytes + i * sizeof(T), sizeof(T));
    values[i] = static_cast<double>(item);
  }
}

struct ItemType {
  std::string_view code, name;
  void (*convert)(const char*, std::span<double>);
};

constexpr ItemType item_types[] = {
    {"f2", "float16", convert<Half>},         {"f4", "float32", convert<float>},
    {"f8", "float64", convert<double>},       {"i1", "int8", convert<std::int8_t>},
    {"i2", "int16", convert<std::int16_t>},   {"i4", "int32", convert<std::int32_t>},
    {"i8", "int64", convert<std::int64_t>},   {"u1", "uint8", convert<std::uint8_t>},
    {"u2", "uint16", convert<std::uint16_t>}, {"u4", "uint32", convert<std::uint32_t>},
    {"u8", "uint64", convert<std::uint64_t>}, {"b1", "bool", convert<std::uint8_t>}};

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// What follows `key` in the header, which is a Python dictionary.
std::string_view entry(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  return at == std::string_view::npos ? "" : skip(header.substr(at + key.size()), "'\": ");
}

}  // namespace

NpyReader::NpyReader(InputFile& file) : file_(file) {
  std::string start, header;
  file.append_to(start, 8);
  if (start.size() < 8 || !start.starts_with(npy_magic)) {
    throw InputError(fmt::format("{} is not a whole .npy file; write it with numpy.save", file.name()));
  }
  std::uint32_t length = 0;
  file.read({reinterpret_cast<char*>(&length), start[6] == 1 ? 2U : 4U});
  file.append_to(header, std::min(length, 1U << 16));
  if (length == 0 || header.size() < length)
    throw InputError(fmt::format("{} is truncated within its header; copy or save it again", file.name()));
  parse_header(header);

  for (const std::int64_t extent : shape_) size_ = extent == 0 ? 0 : size_ * static_cast<double>(extent);
  if (size_ * static_cast<double>(item_size_) > static_cast<double>(file.remaining().value_or(1ULL << 60)))
    fail_as_truncated(file.remaining().value_or(0));
}

void NpyReader::refuse_surplus() {
  std::uint64_t bytes = bytes_read_ + file_.remaining().value_or(0);
  if (!file_.remaining()) {
    bytes_.resize(1 << 16);
    while (const std::size_t got = file_.read(bytes_)) bytes += got;
  }
  const std::uint64_t held = bytes / item_size_;
  if (static_cast<double>(held) <= size_) return;
  throw InputError(fmt::format("{} holds {} numbers, but its header gives {}; save one array to each file",
                               file_.name(), held, size()));
}

void NpyReader::parse_header(std::string_view header) {
  const std::string_view type = entry(header, "descr"), order = entry(header, "fortran_order");
  std::string_view shape = entry(header, "shape");
  const auto damaged = [&] {
    return InputError(fmt::format("{} has a damaged header; write it again with numpy.save", file_.name()));
  };
  fortran_order_ = order.starts_with("True");
  if (type.size() < 4 || !shape.starts_with('(') || !(fortran_order_ || order.starts_with("False")))
    throw damaged();

  const auto* known =
      std::ranges::find(item_types, type.substr(1, type.find_first_of("'\"") - 1), &ItemType::code);
  if (known == std::end(item_types)) {
    throw InputError(
        fmt::format("{} does not hold plain real numbers; convert it with astype(float), or save a CSV file",
                    file_.name()));
  }
  big_endian_ = type[0] == '>';
  item_size_ = static_cast<std::size_t>(known->code[1] - '0');
  type_ = known->name;
  convert_ = known->convert;

  for (shape = skip(shape, "( "); !shape.starts_with(')'); shape = skip(shape, "L, ")) {
    std::int64_t extent = 0;
    const auto [end, error] = std::from_chars(shape.data(), shape.data() + shape.size(), extent);
    if (error != std::errc() || extent < 0) throw damaged();
    shape_.push_back(extent);
    shape.remove_prefix(static_cast<std::size_t>(end - shape.data()));
  }
}

void NpyReader::read(std::span<double> values) {
  bytes_.resize(values.size() * item_size_);
  const std::size_t got = file_.read(bytes_);
  bytes_read_ += got;
  if (got < bytes_.size()) fail_as_truncated(bytes_read_);
  for (std::size_t at = 0; big_endian_ && at < bytes_.size(); at += item_size_) {
    std::ranges::reverse(std::span(bytes_).subspan(at, item_size_));
  }
  convert_(bytes_.data(), values);
}

void NpyReader::fail_as_truncated(std::uint64_t bytes) const {
  throw InputError(fmt::format(
      "{} is truncated, as it holds {} of the {:.0f} numbers that its header gives; copy or save it again",
      file_.name(), bytes / item_size_, size_));
}

void write_npy_header(OutputFile& file, std::span<const std::int64_t> shape) {
  std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}{}), }}",
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The values start at a multiple of 64 bytes, after ten bytes, the header and a newline.
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  file.write(std::string(npy_magic) + version_and_length + header);
}

}  // namespace indwell::io
