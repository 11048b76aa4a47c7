// Counter-based random numbers: a value depends only on its seed, purpose and position, so that every device
// and thread count draws the same ones.
#pragma once

#include <bit>
#include <cstdint>
#include <numbers>

#include "core/portable.hpp"

namespace indwell {

/// Keeps the uses of one seed apart.
enum class Purpose : std::uint8_t { initial_weights, shuffle, split, synthetic_data };

class Random {
 public:
  INDWELL_PORTABLE Random(std::uint64_t seed, Purpose purpose) : key_(seed) {
    key_ = bits(static_cast<std::uint64_t>(purpose));
  }

  /// An independent sequence for each `index`.
  [[nodiscard]] INDWELL_PORTABLE Random branch(std::uint64_t index) const {
    Random child = *this;
    child.key_ = bits(~index);
    return child;
  }

  /// SplitMix64's output at `position`.
  [[nodiscard]] INDWELL_PORTABLE std::uint64_t bits(std::uint64_t position) const {
    std::uint64_t z = key_ + (position + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  /// In [0, 1).
  [[nodiscard]] INDWELL_PORTABLE float uniform(std::uint64_t position) const {
    return static_cast<float>(bits(position) >> 40) * 0x1p-24F;
  }

  /// Standard normal, by Box and Muller's method.
  [[nodiscard]] INDWELL_PORTABLE float normal(std::uint64_t position) const {
    const float radius = sqrt(-2 * log(1 - uniform(2 * position)));
    return radius * ::cosf(2 * std::numbers::pi_v<float> * uniform(2 * position + 1));
  }

 private:
  std::uint64_t key_;
};

/// A random order of 0 .. size-1 that is computed, not stored: a Feistel network on the two digits of
/// `high * 2^low_bits + low`. The digits cover under `size + 2^low_bits` values, so a second pass is rare.
class Permutation {
 public:
  /// The identity, until it is `keyed`.
  explicit Permutation(std::uint32_t size = 1)
      : size_(size),
        low_bits_(static_cast<std::uint32_t>(std::bit_width(size)) / 2),
        high_count_(((size - 1) >> low_bits_) + 1) {}

  [[nodiscard]] INDWELL_PORTABLE Permutation keyed(Random random) const {
    Permutation result = *this;
    result.key_ = random.bits(0) | 1;
    return result;
  }

  INDWELL_PORTABLE std::uint32_t operator()(std::uint32_t position) const {
    if (key_ == 0) return position;
    const std::uint32_t low_mask = (1U << low_bits_) - 1;
    do {
      std::uint32_t high = position >> low_bits_;
      std::uint32_t low = position & low_mask;
      for (std::uint32_t round = 0; round < 3; ++round) {
        high += static_cast<std::uint32_t>((std::uint64_t{hash(low, 2 * round)} * high_count_) >> 32);
        if (high >= high_count_) high -= high_count_;
        low = (low + (hash(high, 2 * round + 1) >> 16)) & low_mask;
      }
      position = (high << low_bits_) | low;
    } while (position >= size_);
    return position;
  }

 private:
  [[nodiscard]] INDWELL_PORTABLE std::uint32_t hash(std::uint32_t digit, std::uint32_t round) const {
    const std::uint32_t x = (digit + static_cast<std::uint32_t>(key_ >> (6 * round))) * 0x9e3779b1;
    return (x ^ (x >> 15)) * 0x85ebca6b;
  }

  std::uint32_t size_, low_bits_, high_count_;
  std::uint64_t key_ = 0;
};

}  // namespace indwell
