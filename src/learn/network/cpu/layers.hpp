// A network's parameters, or anything of their shape, laid out for the kernels.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "learn/network/cpu/kernels.hpp"

namespace indwell::network::cpu {

/// Copies exactly `rows` x `columns` floats, and no padding.
void copy(Scalars source, Target target, int rows, int columns);

/// A matrix that starts as zeros, is aligned, and has its columns padded to whole vectors.
class Grid {
 public:
  Grid() = default;
  Grid(int rows, int columns, int lanes);

  [[nodiscard]] Target cells() { return {data_.get(), stride_}; }
  [[nodiscard]] Source cells() const { return {data_.get(), stride_}; }

 private:
  struct Release {
    void operator()(float* data) const;
  };
  std::unique_ptr<float, Release> data_;
  std::ptrdiff_t stride_ = 0;
};

/// A hidden layer's weights are inputs x units. The last layer's are outputs x inputs: it is often narrower
/// than a vector, so its vectors run along the inputs. The padding is zero, and stays so in training.
struct Layer {
  Layer(const Architecture& architecture, int layer, int lanes);

  /// Both take this layer's part of an array that is laid out as `Network::parameters`.
  void read(const float* flat);
  void write(float* flat) const;

  bool last;
  int rows, columns;  ///< of the weights
  int units;
  Grid weights, biases;
};

using Layers = std::vector<Layer>;

/// `flat` is laid out as `Network::parameters`, or is empty for zeros.
Layers make_layers(const Architecture& architecture, int lanes, std::span<const float> flat = {});
std::vector<float> flatten(const Architecture& architecture, const Layers& layers);

/// What a pass reads of a layer.
struct LayerView {
  /// A row for each of `Layer::rows`. Contiguous along them, but in a last layer with no dot products.
  Scalars weights;
  const float* biases = nullptr;
  /// A hidden layer's weights transposed, for the way back; null where a step is too short to repay that.
  Source mirror = {};

  static LayerView of(const Layer& layer) {
    return {Scalars::of(layer.weights.cells()), layer.biases.cells().data};
  }
  [[nodiscard]] Source weight_rows() const { return {weights.data, weights.row_step}; }
};

/// Whether the last layer is so narrow that dot products beat transposing its inputs.
inline bool takes_dot_products(const Architecture& architecture) {
  return 6 * architecture.outputs() <= architecture.widths[architecture.widths.size() - 2];
}

/// The time that a row takes on its way forward, in multiply-adds.
double forward_work(const Architecture& architecture);

}  // namespace indwell::network::cpu
