#include <algorithm>

#include "core/portable.hpp"
#include "learn/network/cuda/image.hpp"

namespace indwell::network::resident {
namespace {

/// One layer, in an image and in `Network::parameters`, where its biases are one more row of its weights.
struct LayerMap {
  LayerImage layer;
  int real_inputs = 0;
  int row_step = 0, col_step = 0;  ///< from one slice to the next
  int image_size = 0;
  float padding_bias = 0;
};

/// A sigmoid of this is zero, and so is its slope.
constexpr float silencing_bias = -200;

// A thread for each place in a layer's image; `blockIdx.y` is the slice. Slices hold equal output biases, so
// it does not matter which writes them last.
template <bool ToImage>
__global__ void move_layer(LayerMap map, const float* from, float* to) {
  const LayerImage& layer = map.layer;
  const int index = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x),
            slice = static_cast<int>(blockIdx.y);
  const int row = index / layer.outputs, col = index % layer.outputs;
  if (row > layer.inputs) return;
  const bool bias = row == layer.inputs;
  const int real_row = bias ? map.real_inputs : slice * map.row_step + row,
            real_col = slice * map.col_step + col;
  const bool real = real_col < layer.units && (bias || real_row < map.real_inputs);
  const int in_image =
      slice * map.image_size + (bias ? layer.biases : layer.weights + row * layer.pitch) + col;
  if (ToImage) {
    to[in_image] = real ? from[real_row * layer.units + real_col] : bias ? map.padding_bias : 0;
  } else if (real) {
    to[real_row * layer.units + real_col] = from[in_image];
  }
}

template <bool ToImage>
void move(const gpu::Scope& scope, const Image& image, const float* from, float* to,
          float hidden_padding_bias = 0) {
  constexpr int threads = 256;
  for (std::size_t index = 0; index < image.layers.size(); ++index) {
    const LayerImage& layer = image.layers[index];
    const LayerMap map{.layer = layer,
                       .real_inputs = image.widths[index],
                       .row_step = index == 1 ? layer.inputs : 0,
                       .col_step = index == 0 ? layer.outputs : 0,
                       .image_size = image.size,
                       .padding_bias = index + 1 < image.layers.size() ? hidden_padding_bias : 0};
    const int blocks = ceil_div((layer.inputs + 1) * layer.outputs, threads);
    scope.launch(move_layer<ToImage>, {.blocks = blocks, .block_rows = image.slices, .threads = threads}, map,
                 from, to);
    const int count = (map.real_inputs + 1) * layer.units;
    ToImage ? from += count : to += count;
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
  size = round_up(size, 32);  // whole cache lines
}

void Image::upload(gpu::Scope& scope, std::span<const float> values, float* image) const {
  move<true>(scope, *this, scope.upload(values), image);
}

void Image::upload_parameters(gpu::Scope& scope, const Network& network, float* image) const {
  const bool sigmoid = network.architecture.activation == Activation::sigmoid;
  move<true>(scope, *this, scope.upload<float>(network.parameters), image, sigmoid ? silencing_bias : 0);
}

void Image::download(gpu::Scope& scope, const float* image, std::span<float> values) const {
  if (values.empty()) return;
  auto* on_card = scope.allocate<float>(values.size());
  move<false>(scope, *this, image, on_card);
  scope.copy(on_card, values.data(), values.size());
}

}  // namespace indwell::network::resident
