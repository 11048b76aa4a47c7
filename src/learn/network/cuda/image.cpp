#include "learn/network/cuda/image.hpp"

#include <algorithm>

#include "core/portable.hpp"

namespace indwell::network::resident {
namespace {

/// Calls `copy(place in the parameters, place in the image, count)` for each run of real values.
void for_each_run(const Image& image, auto copy) {
  std::size_t start = 0;
  for (std::size_t index = 0; index < image.layers.size(); ++index) {
    const LayerImage& layer = image.layers[index];
    const int inputs = image.widths[index];
    const auto source = [&](int row, int col) {
      return start + static_cast<std::size_t>(row * layer.units + col);
    };
    for (int slice = 0; slice < image.slices; ++slice) {
      const int first_row = index == 1 ? slice * layer.inputs : 0;
      const int first_col = index == 0 ? slice * layer.outputs : 0;
      const int cols = std::min(layer.outputs, layer.units - first_col);
      const int base = slice * image.size;
      for (int row = 0; row < std::min(layer.inputs, inputs - first_row); ++row) {
        copy(source(first_row + row, first_col), base + layer.weights + row * layer.pitch, cols);
      }
      copy(source(inputs, first_col), base + layer.biases, cols);
    }
    start = source(inputs + 1, 0);
  }
}

}  // namespace

Image::Image(const Architecture& architecture, int slice_width) : widths(architecture.widths) {
  std::vector<int> padded = widths;
  if (slice_width > 0) padded[1] = slice_width;
  for (int& width : padded) width = round_up(width, width_multiple);
  slices = ceil_div(widths[1], padded[1]);

  for (std::size_t index = 0; index + 1 < widths.size(); ++index) {
    // 8 modulo 16, which spares the forward product bank conflicts.
    const int pitch = padded[index + 1] | 8;
    layers.push_back({.inputs = padded[index],
                      .outputs = padded[index + 1],
                      .units = widths[index + 1],
                      .weights = size,
                      .pitch = pitch});
    size += padded[index] * pitch;
  }
  weight_count = size;
  for (LayerImage& layer : layers) {
    layer.biases = size;
    size += layer.outputs;
  }
  trained = architecture.bias ? size : weight_count;
}

void Image::pack(std::span<const float> parameters, float* image) const {
  for_each_run(
      *this, [&](std::size_t from, int to, int count) { std::copy_n(&parameters[from], count, image + to); });
}

std::vector<float> Image::unpack(const float* image) const {
  const Architecture architecture{.widths = widths};
  std::vector<float> parameters(architecture.offset(architecture.layers()));
  for_each_run(
      *this, [&](std::size_t to, int from, int count) { std::copy_n(image + from, count, &parameters[to]); });
  return parameters;
}

}  // namespace indwell::network::resident
