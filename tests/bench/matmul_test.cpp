#include "bench/matmul.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "bench/matmul_case.hpp"
#include "indwell/matmul.hpp"

namespace indwell::bench {
namespace {

TEST(MatmulLadder, EveryRungAgreesWithFloat64) {
  // No tile divides these. On a GPU, the first is replayed in a graph and the second is not.
  const MatmulSettings settings{.shapes = {{37, 53, 71}, {331, 307, 349}}, .run = {}};
  std::vector<MatmulResult> results;
  bool cublas = system_info().gpu_problem.empty();
  matmul_ladder(settings, {[&](const MatmulResult& result) { results.push_back(result); },
                           [&](const std::string& what) { cublas = cublas && !what.starts_with("cuBLAS"); }});
  EXPECT_EQ(results.size(), 2U * ((system_info().gpu_problem.empty() ? 6 : 2) + cublas));
  for (const MatmulResult& result : results) {
    EXPECT_TRUE(result.correct) << result.implementation << " on " << result.shape.name();
    EXPECT_LT(result.error, 1e-6) << result.implementation;
    EXPECT_EQ(result.against_cublas.has_value(), cublas);
  }
}

TEST(MatmulLadder, AWrongCornerIsCaughtEvenInASample) {
  const MatmulCase job({400, 220, 400});
  ASSERT_FALSE(job.shape().small());
  Matrix c = matmul(job.a(), job.b());
  EXPECT_TRUE(job.judge("", {}, 1, c).correct);
  c(399, 399) += 0.01F;
  EXPECT_FALSE(job.judge("", {}, 1, c).correct);
  c(399, 399) = NAN;
  EXPECT_FALSE(job.judge("", {}, 1, c).correct);
}

}  // namespace
}  // namespace indwell::bench
