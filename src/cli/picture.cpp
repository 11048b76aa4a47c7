#include "cli/picture.hpp"

#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <cmath>

#include "cli/command.hpp"

namespace indwell::cli {
namespace {

using Colour = std::array<std::uint8_t, 3>;

/// libpng's limit, and one that keeps its sizes within 32 bits.
constexpr std::int64_t longest_side = 1'000'000, most_pixels = 1'000'000'000;

/// Viridis, whose lightness rises evenly, at eighths of its length.
constexpr Colour stops[] = {{68, 1, 84},    {71, 45, 123}, {59, 82, 139},  {44, 114, 142}, {33, 145, 140},
                            {40, 174, 128}, {94, 201, 98}, {173, 220, 48}, {253, 231, 37}};

/// For a `share` from 0 to 1.
Colour colour_at(double share) {
  constexpr int last = std::size(stops) - 1;
  const int below = std::min(static_cast<int>(share * last), last - 1);
  const double past = share * last - below;
  Colour colour = {};
  for (int channel = 0; channel < 3; ++channel) {
    const double from = stops[below][channel], to = stops[below + 1][channel];
    colour[channel] = static_cast<std::uint8_t>(std::lrint(from + past * (to - from)));
  }
  return colour;
}

void write_png(io::OutputFile& file, const std::vector<Colour>& pixels, std::int64_t width) {
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  image.format = PNG_FORMAT_RGB;
  image.width = static_cast<png_uint_32>(width);
  image.height = static_cast<png_uint_32>(pixels.size() / width);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  const auto bytes = std::make_unique_for_overwrite<char[]>(size);
  if (png_image_write_to_memory(&image, bytes.get(), &size, 0, pixels.data(), 0, nullptr) == 0)
    throw Error(fmt::format("cannot encode the picture ({}); choose a smaller slice", image.message));
  file.write({bytes.get(), size});
}

}  // namespace

Slice SliceRequest::of(const Extents& shape) const {
  const std::int64_t extent = shape.at(axis), place = index.value_or(extent / 2);
  if (place < -extent || place >= extent) {
    throw InputError(
        fmt::format("axis {} has no slice {}; give --slice an index from 0 to {}", axis, place, extent - 1));
  }
  const Slice slice{axis, place < 0 ? place + extent : place};
  const std::int64_t height = shape.at(slice.down()), width = shape.at(slice.across());
  if (std::max(height, width) > longest_side || height * width > most_pixels) {
    throw InputError(fmt::format(
        "a slice of {} x {} is too large for a picture, which has at most a million pixels a side and a "
        "billion in all; choose another axis with --slice",
        height, width));
  }
  return slice;
}

void parse(const std::string& text, SliceRequest& slice) try {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() > 2 || parts[0].size() != 1) throw InputError("");
  slice.axis = static_cast<int>(parse_choice(parts[0], spelt("0", "1", "2", "z", "y", "x")) % 3);
  if (parts.size() == 2) parse(parts[1], slice.index);
} catch (const InputError&) {
  throw InputError("an axis (0, 1, 2, or z, y, x), and perhaps an index, as in 0:17");
}

template <class Value>
ValueRange write_picture(io::OutputFile& file, Grid<const Value> grid, Slice slice) {
  const int down = slice.down(), across = slice.across();
  const Value* corner = grid.data + slice.index * grid.strides.at(slice.axis);
  const auto for_each_cell = [&](auto visit) {
    for (std::int64_t row = 0; row < grid.shape[down]; ++row) {
      for (std::int64_t col = 0; col < grid.shape[across]; ++col)
        visit(corner[row * grid.strides[down] + col * grid.strides[across]]);
    }
  };
  ValueRange range{*corner, *corner};
  for_each_cell([&](double value) { range = {std::min(range.least, value), std::max(range.most, value)}; });
  // The difference of two doubles can overflow, and that of their halves cannot.
  const double half_span = range.most / 2 - range.least / 2;
  std::vector<Colour> pixels;
  pixels.reserve(grid.shape[down] * grid.shape[across]);
  for_each_cell([&](double value) {
    pixels.push_back(colour_at(half_span > 0 ? (value / 2 - range.least / 2) / half_span : 0));
  });
  write_png(file, pixels, grid.shape[across]);
  return range;
}

template ValueRange write_picture(io::OutputFile&, Grid<const float>, Slice);
template ValueRange write_picture(io::OutputFile&, Grid<const double>, Slice);

}  // namespace indwell::cli
