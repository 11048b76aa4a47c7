// Grids of every shape and boundary, on every device, against float64.
#include <rapidcheck.h>

#include <cfloat>
#include <cmath>
#include <cstdlib>

#include "core/simd.hpp"
#include "indwell/error.hpp"
#include "indwell/matrix.hpp"
#include "stencil/support.hpp"

namespace indwell::stencil_test {
namespace {

using enum Boundary;

/// Each of the 64 mixes of boundaries, by its number.
Boundaries mix(int number) {
  return {all_boundaries[number / 16 % 4], all_boundaries[number / 4 % 4], all_boundaries[number % 4]};
}

int below(int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); }

Case any_case() {
  Case problem{{3 + below(14), 3 + below(14), 3 + below(14)}, below(14), mix(below(64))};
  if (below(3) != 0) problem.shape[below(3)] += below(140);
  if (below(2) == 0) problem.shape[2] = round_up<std::int64_t>(problem.shape[2], 4);
  problem.float64 = below(2) == 0;
  problem.has_source = below(2) == 0;
  problem.in_place = below(3) == 0;
  if (below(3) == 0) problem.misalignment = {below(4), below(4), below(4)};
  problem.on_host = below(5) == 0;
  problem.threads = below(4);
  return problem;
}

TEST_P(StencilTest, EveryMixOfBoundaries) {
  for (int number = 0; number < 64; ++number) {
    const int turn = number + number / 4 + number / 16;
    EXPECT_TRUE(steps_correctly({{15, 10, 41 + turn % 4}, 5, mix(number), turn % 3 == 0, turn % 5 < 2}));
  }
}

TEST_P(StencilTest, SmallExtents) {
  int turn = 0;
  for (int z = 3; z < 7; ++z) {
    for (int y = 3; y < 7; ++y) {
      for (int x = 3; x < 21; ++x, ++turn) {
        EXPECT_TRUE(steps_correctly({{z, y, x}, 1 + turn % 7, mix(turn * 11), turn % 5 < 2, turn % 11 < 4}));
      }
    }
  }
}

TEST_P(StencilTest, EveryStepCount) {
  for (const int steps : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 33, 100}) {
    // On a GPU, the first suits every kernel, the second no sweep, and the third no aligned access.
    for (const Extents shape : {Extents{12, 16, 24}, Extents{9, 10, 24}, Extents{9, 13, 25}}) {
      for (const bool in_place : {false, true}) {
        EXPECT_TRUE(
            steps_correctly({shape, steps, mix(steps * 7), steps % 3 == 1, steps % 5 == 2, in_place}));
      }
    }
  }
}

TEST_P(StencilTest, TheLaplacian) {
  for (const Boundary boundary : all_boundaries) {
    EXPECT_TRUE(steps_correctly(
        {.shape = {11, 18, 36}, .boundaries = on_all_axes(boundary), .coefficients = laplacian}));
  }
}

TEST_P(StencilTest, LongThinGrids) {
  int turn = 0;
  for (const Extents shape : {Extents{1601, 3, 3}, {3, 1602, 3}, {3, 3, 1603}, {3, 4, 1604}, {19, 130, 4}}) {
    for (const Boundary boundary : all_boundaries) {
      ++turn;
      const Boundaries boundaries = turn % 3 == 0 ? mix(turn * 13) : on_all_axes(boundary);
      EXPECT_TRUE(steps_correctly({shape, turn % 5 == 0 ? 1 : 6, boundaries, turn % 3 == 1, turn % 7 < 3}));
    }
  }
}

TEST_P(StencilTest, GridsOfManyTiles) {
  EXPECT_TRUE(steps_correctly({.shape = {37, 70, 132}, .steps = 9, .threads = 3}));
  EXPECT_TRUE(steps_correctly({{21, 39, 401}, 5, on_all_axes(periodic), true, true}));
  if (!GetParam().device.is_cuda()) return;
  // It crosses to the card and back in several pieces.
  EXPECT_TRUE(steps_correctly({.shape = {90, 131, 259}, .steps = 2, .has_source = true, .on_host = true}));
  for (const Boundary boundary : all_boundaries) {
    EXPECT_TRUE(steps_correctly({{70, 131, 260}, 9, on_all_axes(boundary), boundary == zero}));
    EXPECT_TRUE(steps_correctly({{67, 100, 263}, 6, on_all_axes(boundary), boundary == insulated, true}));
  }
}

TEST_P(StencilTest, GridsThatFillAGpusRegisters) {
  if (!GetParam().device.is_cuda()) GTEST_SKIP() << "only a GPU keeps a grid on its chip";
  EXPECT_TRUE(steps_correctly({{128, 128, 128}, 6, on_all_axes(periodic), false, true}));
  EXPECT_TRUE(steps_correctly({{128, 128, 128}, 7, {insulated, zero, periodic}, true}));
  EXPECT_TRUE(steps_correctly({{101, 92, 97}, 9, {zero, periodic, Boundary::fixed}, true, true}));
}

TEST_P(StencilTest, RandomCases) {
  EXPECT_TRUE(rc::check([] {
    const testing::AssertionResult verdict = steps_correctly(any_case());
    if (!verdict) RC_FAIL(verdict.message());
  }));
}

TEST_P(StencilTest, GroupingThreadsAndAlignmentChangeNoBit) {
  EXPECT_TRUE(rc::check([] {
    const Case whole = any_case();
    Case part = whole;
    part.threads = 1;
    part.misalignment = {below(4), below(4), below(4)};
    Cells cells = whole.input();
    for (std::int64_t left = whole.steps; left > 0; left -= part.steps) {
      part.steps = 1 + below(static_cast<int>(left));
      cells = step(part, cells).cells;
    }
    const testing::AssertionResult verdict = same_bits(whole, step(whole, whole.input()).cells, cells);
    if (!verdict) RC_FAIL(verdict.message());
  }));
}

TEST_P(StencilTest, EveryDeviceGivesTheSameBits) {
  if (simd_level() == "SSE2") GTEST_SKIP() << "SSE2 has no fused multiply-add";
  for (int number = 0; number < 64; number += 7) {
    const Case problem = {{13, 18, 43 + number % 3}, 7, mix(number), number % 2 == 0, number % 4 < 2};
    // One step at a time, on one thread of the CPU.
    Case plain = problem;
    plain.steps = plain.threads = 1;
    Cells cells = problem.input();
    for (int done = 0; done < problem.steps; ++done) cells = step_on(Device::cpu(), plain, cells).cells;
    EXPECT_TRUE(same_bits(problem, step(problem, problem.input()).cells, cells));
  }
}

TEST_P(StencilTest, UntilStopsAtTheFirstStepWithinIt) {
  for (int number = 0; number < 64; number += 9) {
    Case problem = {
        {15, 11, 44 + number % 2}, 1, mix(number), number % 4 < 2, number % 27 == 0, number % 5 == 0};
    std::vector<Cells> grids = {problem.input()};
    std::vector<double> changes;
    for (int done = 0; done < 14; ++done) {
      grids.push_back(step(problem, grids.back()).cells);
      const double change = largest_difference(grids[done], grids[done + 1]);
      changes.push_back(problem.float64 ? change : static_cast<float>(change));
    }
    problem.steps = std::ssize(changes);
    for (const double until :
         {changes[0], changes[1 + number % 4], changes[5 + number % 8], changes[13], 0.0}) {
      problem.until = until;
      std::int64_t steps = 1;
      while (steps < problem.steps && changes[steps - 1] > until) ++steps;
      const auto [cells, result] = step(problem, grids[0]);
      ASSERT_EQ(result.steps, steps) << problem.describe();
      EXPECT_EQ(result.change, changes[steps - 1]) << problem.describe();
      EXPECT_EQ(result.converged, until > 0) << problem.describe();
      EXPECT_TRUE(same_bits(problem, cells, grids[steps]));
    }
  }
}

TEST_P(StencilTest, UntilSeesOneMovingCellAnywhere) {
  EXPECT_TRUE(rc::check([] {
    Case problem = any_case();
    std::int64_t index = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const int held = problem.boundaries[axis] <= zero,
                free = static_cast<int>(problem.shape[axis]) - 2 * held;
      index =
          index * problem.shape[axis] + held + std::array{0, free - 1, below(free), below(free)}[below(4)];
    }
    Cells cells(problem.size());
    cells[index] = -1;
    // The cell halves in each step, and touches no other.
    const int steps = 1 + below(40);
    problem.coefficients = {0.5};
    problem.has_source = false;
    problem.steps = 50;
    problem.until = std::ldexp(1.0, -steps);
    const Stepped stepped = step(problem, cells);
    cells[index] = -*problem.until;
    RC_LOG() << problem.describe() << "cell " << index;
    RC_ASSERT(stepped.result.steps == steps);
    RC_ASSERT(stepped.result.change == *problem.until);
    RC_ASSERT(largest_difference(stepped.cells, cells) == 0);
  }));
}

TEST_P(StencilTest, OverflowOfAnyCellIsAnError) {
  for (int turn = 0; turn < 24; ++turn) {
    Case problem = {{15, 10, 44 + turn % 3},
                    1 + turn % 9,
                    on_all_axes(turn % 2 == 0 ? periodic : insulated),
                    turn % 4 < 2};
    problem.coefficients = {2};
    if (turn % 5 == 0) problem.until = 0;
    Cells cells(problem.size());
    double& cell = cells[turn * (problem.size() - 1) / 23];
    cell = std::ldexp(problem.float64 ? DBL_MAX : FLT_MAX, -static_cast<int>(problem.steps));
    EXPECT_NO_THROW(step(problem, cells)) << problem.describe();
    cell *= 2;
    EXPECT_THROW(step(problem, cells), Error) << problem.describe();
  }
}

TEST_P(StencilTest, HeldCellsKeepTheirBitsAndZeroFacesArePositive) {
  for (int turn = 0; turn < 12; ++turn) {
    Case problem = {{15, turn < 8 ? 10 : 90, turn < 8 ? 44 + turn / 4 : 3}, turn % 3 == 0 ? 1 : 9};
    problem.float64 = turn % 2 == 0;
    problem.has_source = turn % 5 < 2;
    if (turn % 4 < 3) problem.boundaries[turn % 4] = zero;
    const double tiny = problem.float64 ? DBL_TRUE_MIN : FLT_TRUE_MIN;
    Cells cells(problem.size());
    for (std::size_t index = 0; index < cells.size(); ++index)
      cells[index] = -tiny * static_cast<double>(index % 7);
    Cells found = step(problem, cells).cells;
    // With no weights, the reference leaves a source in just the cells that are stepped.
    const Cells wanted = reference_step(cells, problem.shape, {}, problem.boundaries, Cells(cells.size(), 1));
    for (std::size_t index = 0; index < cells.size(); ++index)
      found[index] = wanted[index] == 1 ? 1 : found[index];
    EXPECT_TRUE(same_bits(problem, found, wanted));
  }
}

TEST_P(StencilTest, MoreThanTwoToThe31Cells) {
  if (!test::wants_huge_tests()) GTEST_SKIP() << "this takes 18 GB; set INDWELL_TEST_HUGE=1";
  // A periodic grid that repeats a small one stays so.
  const Case small = {{13, 17, 12}, 5, on_all_axes(periodic)};
  const Extents shape = {1300, 1292, 1284};
  Matrix large(shape[0] * shape[1], shape[2]);
  const auto for_each_cell = [&](const Cells& pattern, auto visit) {
    for (std::int64_t row = 0; row < large.rows(); ++row) {
      const double* from = &pattern[(row / shape[1] % 13 * 17 + row % 17) * 12];
      for (float* cell = &large(row, 0); cell != &large(row, 0) + shape[2]; cell += 12) {
        for (int x = 0; x < 12; ++x) visit(cell[x], static_cast<float>(from[x]));
      }
    }
  };
  for_each_cell(small.input(), [](float& cell, float value) { cell = value; });
  const Grid<float> grid = {large.data(), shape};
  stencil(grid, grid, {small.coefficients, small.boundaries, small.steps}, {}, on_device());
  std::int64_t wrong = 0;
  for_each_cell(step(small, small.input()).cells, [&](float cell, float value) { wrong += cell != value; });
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace indwell::stencil_test
