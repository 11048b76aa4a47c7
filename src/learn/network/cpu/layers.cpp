#include "learn/network/cpu/layers.hpp"

#include <algorithm>
#include <new>
#include <numeric>

namespace indwell::network::cpu {
namespace {

constexpr std::align_val_t cache_line{64};

}  // namespace

void copy(Scalars source, Target target, int rows, int columns) {
  for (int i = 0; i < rows; ++i) {
    const float* row = source.data + i * source.row_step;
    for (int j = 0; j < columns; ++j) target[i][j] = row[j * source.depth_step];
  }
}

Grid::Grid(int rows, int columns, int lanes) : stride_(round_up(columns, lanes)) {
  // Rows that are a large power of two apart would compete for a few sets of the cache.
  if (stride_ % 128 == 0) stride_ += 16;
  const auto size = static_cast<std::size_t>(round_up<std::ptrdiff_t>(rows * stride_, 16));
  data_.reset(static_cast<float*>(::operator new(size * sizeof(float), cache_line)));
  std::fill_n(data_.get(), size, 0.0F);
}

void Grid::Release::operator()(float* data) const { ::operator delete(data, cache_line); }

Layer::Layer(const Architecture& architecture, int layer, int lanes)
    : last(layer == architecture.layers() - 1),
      rows(architecture.widths[last ? layer + 1 : layer]),
      columns(architecture.widths[last ? layer : layer + 1]),
      units(architecture.widths[layer + 1]),
      // The way back reads a vector's worth of rows at once, and ends before the first layer.
      weights(last || layer == 0 ? rows : round_up(rows, lanes), columns, lanes),
      biases(1, units, lanes) {}

void Layer::read(const float* flat) {
  const Source source{flat, units};
  copy(last ? Scalars::transposed(source) : Scalars::of(source), weights.cells(), rows, columns);
  std::copy_n(flat + std::ptrdiff_t{rows} * columns, units, biases.cells().data);
}

void Layer::write(float* flat) const {
  const Source source = weights.cells();
  copy(last ? Scalars::transposed(source) : Scalars::of(source), {flat, units}, last ? columns : rows, units);
  std::copy_n(biases.cells().data, units, flat + std::ptrdiff_t{rows} * columns);
}

Layers make_layers(const Architecture& architecture, int lanes, std::span<const float> flat) {
  Layers layers;
  for (int layer = 0; layer < architecture.layers(); ++layer) {
    layers.emplace_back(architecture, layer, lanes);
    if (!flat.empty()) layers.back().read(&flat[architecture.offset(layer)]);
  }
  return layers;
}

std::vector<float> flatten(const Architecture& architecture, const Layers& layers) {
  std::vector<float> flat(architecture.offset(architecture.layers()));
  for (int layer = 0; layer < std::ssize(layers); ++layer)
    layers[layer].write(&flat[architecture.offset(layer)]);
  return flat;
}

double forward_work(const Architecture& architecture) {
  constexpr double per_row = 200, per_unit = 8;
  const double units = std::accumulate(architecture.widths.begin(), architecture.widths.end(), 0.0);
  return per_row + per_unit * units + static_cast<double>(architecture.offset(architecture.layers()));
}

}  // namespace indwell::network::cpu
