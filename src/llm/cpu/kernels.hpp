// What one thread does with vector instructions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/simd.hpp"
#include "llm/weights.hpp"

namespace indwell::llm::cpu {

/// The vector that a matrix multiplies.
struct Operand {
  const float* floats = nullptr;
  /// For int8 matrices, the same in multiples of `unit`. Eight bits would cost a small model 1% of its
  /// logits.
  const std::int16_t* integers = nullptr;
  float unit = 0;
};

/// One of `count` parts of a head's positions in the cache. The kernel chooses which positions those are.
struct Span {
  /// So many positions past the last may be read, and are ignored.
  static constexpr int overrun = 32;

  WeightType type;  ///< float32 or float16
  const std::byte *keys, *values;
  int positions, head_size;
  int index, count;  ///< `count` is at most the positions over 16, rounded up
};

inline constexpr int most_spans = 8;

/// Attention over one span is its head size of weighted sums, then the top score and the sum of the weights.
INDWELL_PORTABLE int partial_size(int head_size) { return round_up(head_size + 2, 16); }

struct Extremes {
  float least, most;  ///< meaningless unless `finite`
  bool finite;
};

/// How the sampler turns logits into integer masses, whose sums are the same in any order, and sorts them
/// into bins, from the likeliest down.
struct Weighing {
  /// The bins from here to `all_bins` hold tokens that have no mass.
  static constexpr int bins = 240, all_bins = 256;
  static constexpr float top_mass = 0x1p30F;

  float most;
  float halvings = 0;   ///< of the mass, for each unit below `most`
  float bin_scale = 0;  ///< bins for each unit below `most`
  /// Tokens that come after this one, by falling logit and then by id, have no mass.
  float last_logit = -INFINITY;
  Token last_token = -1;
};

struct Kernels {
  /// Values of the flattened matrix, as float32.
  void (*expand)(const Tensor& tensor, std::int64_t first, std::int64_t count, float* floats);
  /// To any type but int8.
  void (*narrow)(const float* floats, int count, WeightType type, std::byte* values);
  /// `group` divides `count`. A group that is not finite has NaN for its scale.
  void (*quantise)(const float* floats, int count, int group, std::byte* values, float* scales);
  Extremes (*extremes)(const float* floats, int count);

  /// Fills in an operand's integers, and returns its unit, which is NaN unless all are finite.
  float (*to_integers)(const float* floats, int count, std::int16_t* integers);
  /// A row's bits do not depend on `first` and `count`.
  void (*multiply)(const Tensor& matrix, int first, int count, const Operand& operand, float* results);

  void (*normalise)(const float* floats, const float* gains, int count, float epsilon, float* results);
  void (*swiglu)(float* gates, const float* ups, int count);
  /// `scores` is scratch for the positions, rounded up to 16. It may read 16 values past the query.
  void (*attend)(const float* query, const Span& span, float* scores, float* partial);
  void (*merge)(const float* partials, int spans, int head_size, float* results);

  /// Adds to the bins' `totals`. `masses` and `bins` have room for `end` rounded up to 64.
  void (*weigh)(const float* logits, Token first, Token end, const Weighing& weighing, std::int32_t* masses,
                std::uint8_t* bins, std::int64_t* totals);
  /// Lists the tokens in `bin`, and returns how many there are. `count` is a multiple of 64.
  int (*list_bin)(const std::uint8_t* bins, int count, int bin, Token* tokens);
};

template <SimdLevel Level>
const Kernels& kernels();

const Kernels& current_kernels();

}  // namespace indwell::llm::cpu
