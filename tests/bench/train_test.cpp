#include "bench/train.hpp"

#include <gtest/gtest.h>

#include <set>

namespace indwell::bench {
namespace {

// Neither the rows nor the batch divide into blocks, and the last batch is short.
const TrainSettings awkward{.rows = {333}, .epochs = 5, .batch = 70, .run = {}};

TEST(TrainLadder, EveryRungReachesTheSequentialLoopsLoss) {
  std::vector<TrainResult> results;
  train_ladder(awkward, [&](const TrainResult& result) { results.push_back(result); });
  ASSERT_EQ(results.size(), system_info().gpu_problem.empty() ? 6U : 2U);
  EXPECT_EQ(results[0].implementation, "sequential");
  EXPECT_LT(results[0].loss, 80);  // answering zero would give about 116
  for (const TrainResult& result : results) {
    EXPECT_NEAR(result.loss, results[0].loss, 1e-5 * results[0].loss) << result.implementation;
    EXPECT_TRUE(result.agrees);
  }
}

TEST(TrainSweep, EveryBlockSizeReachesTheSameLoss) {
  if (const std::string problem = system_info().gpu_problem; !problem.empty()) GTEST_SKIP() << problem;
  std::set<std::pair<int, int>> shapes;
  train_sweep(awkward, [&](const TrainResult& result) {
    if (result.block_side > 0) shapes.emplace(result.block_side, result.batch);
    EXPECT_TRUE(result.agrees) << result.implementation << ", side " << result.block_side;
  });
  EXPECT_EQ(shapes.size(), 12U);
}

}  // namespace
}  // namespace indwell::bench
