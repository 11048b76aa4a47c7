#include "bench/llm.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace indwell::bench {
namespace {

TEST(RandomModel, IsNormalAndTheSameOnAnyNumberOfThreads) {
  const llm::Shape shape = model_shape(66, 50, 2, 3, 1, 20'001);
  const auto last_values = [&](int threads) {
    const llm::Weights weights = random_weights(shape, {.threads = threads});
    EXPECT_TRUE(weights.tied());
    std::vector<float> values;
    for (const llm::Tensor& tensor : {weights.embedding, weights.layers.back().down}) {
      const auto* first = reinterpret_cast<const float*>(tensor.values);
      values.insert(values.end(), first, first + tensor.size());
    }
    return values;
  };
  const std::vector<float> values = last_values(1);
  EXPECT_TRUE(values == last_values(3));
  double mean = 0, variance = 0, within_one = 0;
  const double share = 1 / static_cast<double>(values.size());
  for (const float value : values) {
    mean += share * value;
    variance += share * value * value;
    within_one += std::abs(value) < 0.02F ? share : 0;
  }
  EXPECT_NEAR(mean, 0, 1e-4);
  EXPECT_NEAR(std::sqrt(variance), 0.02, 2e-4);
  EXPECT_NEAR(within_one, 0.6827, 0.01);
}

TEST(LlmLadder, FindsTokensThatTheLogitsRuleOut) {
  // Probabilities of 0.51, 0.34, 0.13 and 0.02.
  const std::array logits{4.0F, 3.6F, 2.6F, 1.0F};
  const auto impossible = [&](Token token, Sampling sampling, double tolerance = 1e-4) {
    return impossible_tokens({&token, 1}, {logits.data(), 1, 4}, sampling, tolerance) == 1;
  };
  EXPECT_FALSE(impossible(0, {.temperature = 0}));
  EXPECT_TRUE(impossible(1, {.temperature = 0}));
  EXPECT_FALSE(impossible(1, {.temperature = 0}, 0.06));
  EXPECT_FALSE(impossible(2, {.top_p = 0.9F}));
  EXPECT_TRUE(impossible(3, {.top_p = 0.9F}));
  EXPECT_TRUE(impossible(2, {.top_p = 0.8F}));
}

TEST(LlmLadder, EveryRungAgreesOnAnAwkwardShape) {
  // The text is longer than a textbook block, and the width fills neither a block nor a warp.
  const LlmSettings settings{.models = {{"awkward", model_shape(60, 172, 2, 6, 2, 515)}},
                             .types = {WeightType::float32},
                             .jobs = {LlmJob::greedy},
                             .tokens = 300,
                             .limit = false,
                             .run = {}};
  std::vector<std::string> rungs;
  std::string skipped;
  const auto on_result = [&](const LlmResult& result) {
    rungs.push_back(result.implementation);
    EXPECT_TRUE(result.agrees) << result.implementation << " on " << result.device.name();
  };
  llm_ladder(settings, {on_result, [&](const std::string& what) { skipped = what; }});
  if (!skipped.empty()) GTEST_SKIP() << skipped;
  std::vector<std::string> expected{"indwell"};
  if (system_info().gpu_problem.empty()) expected = {"indwell", "textbook", "textbook-graph", "indwell"};
  EXPECT_EQ(rungs, expected);
}

}  // namespace
}  // namespace indwell::bench
