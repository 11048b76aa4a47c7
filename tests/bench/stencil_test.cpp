#include "bench/stencil.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace indwell::bench {
namespace {

std::vector<StencilRung> rungs_for(const StencilSettings& settings) {
  return stencil_rungs(settings, [](const std::string& /*skipped*/) {});
}

TEST(StencilLadder, EveryRungAgreesWithFloat64) {
  const bool gpu = system_info().gpu_problem.empty();
  std::vector<Extents> shapes = {{3, 3, 3}, {35, 19, 67}, {33, 9, 33}, {32, 8, 32}};
  // These take more blocks along z or y than one launch has.
  if (gpu) shapes.insert(shapes.end(), {{2'100'000, 3, 3}, {3, 530'000, 3}});
  for (const Extents& shape : shapes) {
    const StencilSettings settings{.shape = shape, .steps = 7, .run = {}};
    int rows = 0;
    EXPECT_TRUE(climb(rungs_for(settings), settings, [&](const StencilTiming& row) {
      ++rows;
      EXPECT_LT(row.error, 1e-6) << row.implementation << " on " << row.device.name() << ", nz " << shape[0];
    }));
    EXPECT_EQ(rows, gpu ? 9 : 3);
  }
}

TEST(StencilLadder, OneBadCellFailsIt) {
  const StencilSettings settings{.shape = {5, 6, 7}, .run = {.device = Device::cpu()}};
  const StencilRung right = rungs_for(settings).front();
  const auto passes = [&](std::int64_t cell, float (*spoil)(float before, float after)) {
    StencilRung spoilt = right;
    spoilt.time = [&](Grid<const float> input, Grid<float> output) {
      const float before = output.data[cell];
      const double seconds = right.time(input, output);
      output.data[cell] = spoil(before, output.data[cell]);
      return seconds;
    };
    return climb({right, spoilt, right}, settings, [](const StencilTiming& /*row*/) {});
  };
  for (const std::int64_t cell : {0, 101, 209}) {
    EXPECT_TRUE(passes(cell, [](float, float after) { return after; }));
    EXPECT_FALSE(passes(cell, [](float, float after) { return after + 1e-5F; }));
    EXPECT_FALSE(passes(cell, [](float, float) { return NAN; }));
    EXPECT_FALSE(passes(cell, [](float before, float) { return before; })) << "an unwritten cell";
  }
}

TEST(StencilLadder, AMissedStepFailsIt) {
  const StencilSettings settings{.shape = {24, 24, 24}, .steps = 99, .run = {.device = Device::cpu()}};
  StencilRung rung = rungs_for(settings).back();
  ++rung.steps;
  EXPECT_FALSE(climb({rung}, settings, [](const StencilTiming& /*row*/) {}));
}

}  // namespace
}  // namespace indwell::bench
