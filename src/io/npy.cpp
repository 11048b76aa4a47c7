#include "io/npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "indwell/error.hpp"

namespace indwell::io {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Half {
  std::uint16_t bits;

  operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16, size = (bits & 0x7fffU) << 13;
    // The product moves the exponent's bias from 15 to 127, and normalises.
    const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) * 0x1p112F);
    return std::bit_cast<float>(sign | (size < 31U << 23 ? finite : size | 0x7f800000));
  }
};

template <class Item, class Value>
void convert(const char* bytes, std::span<Value> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    Item item;
    std::memcpy(&item, bytes + i * sizeof(Item), sizeof(Item));
    values[i] = static_cast<Value>(item);
  }
}

struct ItemType {
  std::string_view code, name;
  NpyReader::Converters converters;
};

template <class Item>
constexpr NpyReader::Converters from = {convert<Item, float>, convert<Item, double>};

constexpr ItemType item_types[] = {
    {"f2", "float16", from<Half>},         {"f4", "float32", from<float>},
    {"f8", "float64", from<double>},       {"i1", "int8", from<std::int8_t>},
    {"i2", "int16", from<std::int16_t>},   {"i4", "int32", from<std::int32_t>},
    {"i8", "int64", from<std::int64_t>},   {"u1", "uint8", from<std::uint8_t>},
    {"u2", "uint16", from<std::uint16_t>}, {"u4", "uint32", from<std::uint32_t>},
    {"u8", "uint64", from<std::uint64_t>}, {"b1", "bool", from<std::uint8_t>}};

template <class Word>
void reverse_words(std::span<char> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, bytes.data() + at, sizeof(Word));
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof(Word)));
    std::memcpy(bytes.data() + at, &word, sizeof(Word));
  }
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// What follows `key` in the header, which is a Python dictionary.
std::string_view entry(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  return at == std::string_view::npos ? "" : skip(header.substr(at + key.size()), "'\": ");
}

}  // namespace

void swap_byte_order(std::span<char> bytes, std::size_t item_size) {
  if (item_size == 2) reverse_words<std::uint16_t>(bytes);
  if (item_size == 4) reverse_words<std::uint32_t>(bytes);
  if (item_size == 8) reverse_words<std::uint64_t>(bytes);
}

NpyReader::NpyReader(InputFile& file) : file_(file) {
  std::string start, header;
  file.append_to(start, 8);
  if (start.starts_with("PK\3\4")) {
    throw InputError(fmt::format(
        "{} is a .npz or other zip archive; unzip it, or write one array with numpy.save", file.name()));
  }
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
    throw InputError(fmt::format("{} does not hold plain real numbers; {}", file_.name(),
                                 type[1] == 'c' ? "save its complex values' real and imaginary parts apart"
                                                : "convert it with astype(float)"));
  }
  big_endian_ = type[0] == '>';
  item_size_ = static_cast<std::size_t>(known->code[1] - '0');
  type_ = known->name;
  converters_ = known->converters;

  for (shape = skip(shape, "( "); !shape.starts_with(')'); shape = skip(shape, "L, ")) {
    std::int64_t extent = 0;
    const auto [end, error] = std::from_chars(shape.data(), shape.data() + shape.size(), extent);
    if (error != std::errc() || extent < 0) throw damaged();
    shape_.push_back(extent);
    shape.remove_prefix(static_cast<std::size_t>(end - shape.data()));
  }
}

void NpyReader::read_items(std::span<char> bytes) {
  const std::size_t got = file_.read(bytes);
  bytes_read_ += got;
  if (got < bytes.size()) fail_as_truncated(bytes_read_);
  if (big_endian_) swap_byte_order(bytes, item_size_);
}

template <class Value>
void NpyReader::read_values(std::span<Value> values) {
  // Small enough that a conversion finds its bytes in the cache.
  constexpr std::size_t block_size = 1 << 16;
  for (std::size_t first = 0; first < values.size(); first += block_size) {
    const std::span block = values.subspan(first, std::min(block_size, values.size() - first));
    if (type_ == type_name<Value>) {
      read_items({reinterpret_cast<char*>(block.data()), block.size_bytes()});
    } else {
      bytes_.resize(block.size() * item_size_);
      read_items(bytes_);
      std::get<Converter<Value>>(converters_)(bytes_.data(), block);
    }
  }
}

void NpyReader::read(std::span<float> values) { read_values(values); }
void NpyReader::read(std::span<double> values) { read_values(values); }

void NpyReader::fail_as_truncated(std::uint64_t bytes) const {
  throw InputError(fmt::format(
      "{} is truncated, as it holds {} of the {:.0f} numbers that its header gives; copy or save it again",
      file_.name(), bytes / item_size_, size_));
}

void write_npy_header(OutputFile& file, std::span<const std::int64_t> shape, std::size_t value_size) {
  std::string header = fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   value_size, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The values start at a multiple of 64 bytes, after ten bytes, the header and a newline.
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  file.write(std::string(npy_magic) + version_and_length + header);
}

}  // namespace indwell::io
