// Llama and its sampling in plain float64, and models to try them on.
#pragma once

#include <span>
#include <vector>

#include "llm/weights.hpp"

namespace indwell::llm_test {

using Vector = std::vector<double>;
using Rows = std::vector<Vector>;
using Tokens = std::vector<Token>;

struct PlainLayer {
  Vector attention_gains, ffn_gains;
  Rows query, key, value, output, gate, up, down;
};

struct PlainModel {
  llm::Shape shape;
  double norm_epsilon = 1e-5;
  Rows embedding;
  std::vector<PlainLayer> layers = {};
  Vector final_gains = {};
  Rows classifier = {};  ///< empty if it is tied

  /// A row of logits for each of `tokens`.
  [[nodiscard]] Rows logits(std::span<const Token> tokens) const;

  /// Rounds this model to what `type` holds, and returns that, aligned no better than it must be.
  llm::Weights store(WeightType type = WeightType::float32, int group = 0);
};

/// Every part of it has a say in the logits.
PlainModel random_model(const llm::Shape& shape, bool tied);
Tokens random_tokens(int count, int vocabulary);

/// A model whose logits after token `t` are exactly `logits[t % 4]`, which must be float32 values.
PlainModel model_with_logits(const Rows& logits, int context);

/// The tokens that `llm::Job` lets a draw choose, in the order in which it walks them.
class Distribution {
 public:
  Distribution(const Vector& logits, const Sampling& sampling);

  /// Whether `draw` chooses `token`, if sums of probabilities may be off by `slack`.
  [[nodiscard]] bool allows(Token token, double draw, double slack) const;

 private:
  /// How many tokens it takes to pass `share` of the mass.
  [[nodiscard]] std::size_t count_through(double share) const;

  Tokens order_;
  Vector mass_before_;  ///< has one more than `order_`, and ends with 1
  double top_p_;
};

}  // namespace indwell::llm_test
