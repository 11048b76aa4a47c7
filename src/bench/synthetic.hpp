// Synthetic data sets. Row i depends only on the seed and the other settings, not on the number of rows.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "indwell/network.hpp"

namespace indwell::bench {

/// On the host, with one column of targets.
struct SyntheticSet {
  Matrix features, targets;

  [[nodiscard]] Dataset dataset() const { return {features, targets}; }
};

/// x is uniform in [-1, 1], and y is the sum of its squares, plus Gaussian noise.
SyntheticSet convex_set(std::int64_t rows, int features = 32, std::uint64_t seed = 0, float noise = 0.1F);

/// x and the coefficients are standard normal, and y is their product, plus Gaussian noise.
SyntheticSet linear_set(std::int64_t rows, int features = 32, std::uint64_t seed = 0, float noise = 0.1F);

/// Rows take turns among Gaussian clusters whose centres are 2 N(0, 1); y is the cluster's number, from 0.
SyntheticSet cluster_set(std::int64_t rows, int features = 32, std::uint64_t seed = 0, int clusters = 4,
                         float spread = 0.8F);

/// The cells from `first` on, in C order, of a grid at 0 with a hot spot at 100. That is an ellipsoid in the
/// middle, whose radii are a quarter of the extents.
void fill_plate(const std::array<std::int64_t, 3>& shape, std::int64_t first, std::span<float> cells);

}  // namespace indwell::bench
