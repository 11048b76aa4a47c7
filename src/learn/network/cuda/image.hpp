// How the parameters, and anything shaped like them, are laid out on the GPU.
#pragma once

#include <span>
#include <vector>

#include "core/cuda/runtime.hpp"
#include "indwell/network.hpp"

namespace indwell::network::resident {

/// Widths are padded to this, with units that stay at zero and so get no gradient.
inline constexpr int width_multiple = 8;

struct LayerImage {
  int inputs = 0, outputs = 0;  ///< padded
  int units = 0;                ///< the real outputs, of all slices together
  int weights = 0, pitch = 0;   ///< where the inputs x outputs weights lie
  int biases = 0;
};

/// All weights come first and all biases after, so that an update is one flat loop.
///
/// A network with one hidden layer may be cut into slices. Each is a network of its own, with some of the
/// hidden units and a copy of the output biases, and their outputs add up. Slices lie `size` apart.
struct Image {
  /// `slice_width` hidden units go into each slice, if it is positive.
  explicit Image(const Architecture& architecture, int slice_width = 0);

  /// Uploads values that are laid out as `Network::parameters` into an image of zeros on the card.
  void upload(gpu::Scope& scope, std::span<const float> values, float* image) const;
  /// Uploads the parameters themselves, whose padding needs care.
  void upload_parameters(gpu::Scope& scope, const Network& network, float* image) const;
  /// The reverse. The values are there once the scope has been waited for.
  void download(gpu::Scope& scope, const float* image, std::span<float> values) const;
  [[nodiscard]] std::size_t total() const { return static_cast<std::size_t>(slices) * size; }

  std::vector<int> widths;
  std::vector<LayerImage> layers;
  int slices = 1;
  int weight_count = 0, size = 0;
  int trained = 0;  ///< the weights, and the biases if there are any
};

}  // namespace indwell::network::resident
