// Runs tokens through the model, one or a batch at a time, and keeps their keys and values.
#pragma once

#include <span>
#include <vector>

#include "llm/cpu/kernels.hpp"
#include "llm/cpu/workers.hpp"
#include "llm/formulas.hpp"

namespace indwell::llm::cpu {

/// A layer is five loops over the workers. Four share out a product's rows, and each worker finishes its own
/// (RoPE, SwiGLU, the residual add); the fifth shares out attention. No sum depends on how they are shared.
class Pass {
 public:
  /// For `positions` tokens in all, and at most `batch` at once.
  Pass(const Weights& weights, int positions, int batch, Workers& workers);

  /// Takes the next tokens. Writes a row of `logits` for each, unless that is null.
  void run(std::span<const Token> tokens, float* logits);

 private:
  void run_batch(std::span<const Token> tokens, float* logits);
  void project_qkv(int layer);
  void attend(int layer);
  void gate(const Layer& layer);
  void add_product(const Tensor& matrix, const Matrix& input);
  void classify(float* logits);

  void normalise(const float* gains);
  void set_operand(const Matrix& input, int cols);
  /// Calls `body(begin, end, member)` on ranges of `rows`, each of which costs `matrices` rows like
  /// `model`'s.
  template <class Body>
  void for_rows(int rows, const Tensor& model, int matrices, const Body& body);
  /// The operand times some rows. A token's results start `step` after those of the one before.
  void multiply(const Tensor& matrix, int begin, int end, int member, float* results, std::int64_t step);
  void turn(float* row, int begin, int end, int position) const;
  void keep(const float* row, int begin, int end, int table, int position);
  /// A layer has two tables, its keys and its values.
  [[nodiscard]] std::byte* cached(int table, int kv_head, int position);

  const Kernels& kernels_ = current_kernels();
  const Weights& weights_;
  const Shape shape_;
  Workers& workers_;
  const int positions_;
  int position_ = 0, count_ = 0;  ///< of the tokens in hand

  Matrix cache_;
  std::vector<Turn> turns_;
  /// A row for each token.
  Matrix residual_, normed_, qkv_, attended_, gates_, spare_;
  Matrix partials_;  ///< by token, head and span
  std::vector<std::int16_t> integers_;
  Operand operand_;
  std::int64_t operand_step_ = 0;
  /// A row for each member.
  Matrix scores_, panels_;
};

}  // namespace indwell::llm::cpu
