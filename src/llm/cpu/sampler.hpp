// Picks a token from logits, as `Job` describes, without sorting them.
#pragma once

#include <array>
#include <vector>

#include "llm/cpu/kernels.hpp"
#include "llm/cpu/workers.hpp"
#include "llm/formulas.hpp"

namespace indwell::llm::cpu {

/// Top-k, top-p and the draw each ask where a running sum over the sorted tokens passes a mark. A histogram
/// of the mass tells in which bin that happens, and only that bin is looked at more closely.
class Sampler {
 public:
  Sampler(const Sampling& sampling, int vocabulary, Workers& workers);

  /// `Step::not_finite` if any logit is.
  Token pick(const float* logits);

 private:
  struct alignas(64) Histogram : std::array<std::int64_t, Weighing::all_bins> {};
  struct alignas(64) Piece : Extremes {};
  struct Candidate {
    float logit;
    std::int32_t mass;
    Token token;
  };
  struct Crossing {
    Token token;
    std::int64_t sum;  ///< with its own mass
  };

  [[nodiscard]] Token start_of(int piece) const;
  Extremes survey();
  [[nodiscard]] Token first_with(float most) const;
  /// Returns the whole mass.
  std::int64_t weigh(const Weighing& weighing);
  /// The first token at which the running sum passes `mark`, which is less than the whole mass.
  Crossing cross_by_logit(std::int64_t mark);
  [[nodiscard]] Token cross_by_id(std::int64_t mark) const;

  const Kernels& kernels_ = current_kernels();
  Sampling sampling_;
  int vocabulary_;
  Workers& workers_;
  Draws draws_;
  const float* logits_ = nullptr;
  std::vector<Piece> pieces_;
  std::vector<Histogram> histograms_;  ///< one for each piece, and at last all in the first
  std::vector<std::int32_t> masses_;
  std::vector<std::uint8_t> bins_;
  std::vector<Token> listed_;
  std::vector<Candidate> candidates_;
};

}  // namespace indwell::llm::cpu
