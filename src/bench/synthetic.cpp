#include "bench/synthetic.hpp"

#include <span>

#include "core/random.hpp"
#include "indwell/error.hpp"

namespace indwell::bench {
namespace {

/// Draws what all rows share: coefficients or centres.
Random shared_random(std::uint64_t seed) { return Random(seed, Purpose::synthetic_data).branch(0); }

/// `fill_row(row, random, x)` writes a row's features and returns its target.
template <class FillRow>
SyntheticSet generate(std::int64_t rows, int features, std::uint64_t seed, FillRow fill_row) {
  if (rows < 1 || features < 1) throw InputError("a synthetic set needs at least one row and one feature");
  SyntheticSet set{Matrix(rows, features), Matrix(rows, 1)};
  const Random random = Random(seed, Purpose::synthetic_data).branch(1);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto index = static_cast<std::uint64_t>(row);
    const std::span<float> x(&set.features(row, 0), static_cast<std::size_t>(features));
    set.targets(row, 0) = fill_row(index, random.branch(index), x);
  }
  return set;
}

}  // namespace

SyntheticSet convex_set(std::int64_t rows, int features, std::uint64_t seed, float noise) {
  return generate(rows, features, seed, [&](std::uint64_t, Random random, std::span<float> x) {
    float y = noise * random.normal(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = 2 * random.uniform(i) - 1;
      y += x[i] * x[i];
    }
    return y;
  });
}

SyntheticSet linear_set(std::int64_t rows, int features, std::uint64_t seed, float noise) {
  const Random coefficients = shared_random(seed);
  return generate(rows, features, seed, [&](std::uint64_t, Random random, std::span<float> x) {
    float y = noise * random.normal(x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = random.normal(i);
      y += coefficients.normal(i) * x[i];
    }
    return y;
  });
}

SyntheticSet cluster_set(std::int64_t rows, int features, std::uint64_t seed, int clusters, float spread) {
  if (clusters < 1) throw InputError("a synthetic set needs at least one cluster");
  const Random centres = shared_random(seed);
  return generate(rows, features, seed, [&](std::uint64_t row, Random random, std::span<float> x) {
    const std::uint64_t cluster = row % static_cast<std::uint64_t>(clusters);
    const Random centre = centres.branch(cluster);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = 2 * centre.normal(i) + spread * random.normal(i);
    return static_cast<float>(cluster);
  });
}

void fill_plate(const std::array<std::int64_t, 3>& shape, std::int64_t first, std::span<float> cells) {
  const auto squared_distance = [](std::int64_t index, std::int64_t extent) {
    const double radii = static_cast<double>(4 * index - 2 * (extent - 1)) / static_cast<double>(extent);
    return radii * radii;
  };
  const auto [nz, ny, nx] = shape;
  for (std::int64_t row = first / nx, x = first % nx; !cells.empty(); ++row, x = 0) {
    const double off_axis = squared_distance(row / ny, nz) + squared_distance(row % ny, ny);
    for (; x < nx && !cells.empty(); ++x, cells = cells.subspan(1))
      cells[0] = off_axis + squared_distance(x, nx) <= 1 ? 100 : 0;
  }
}

}  // namespace indwell::bench
