// What the front owns: checks, staging, legs, and how a run ends.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <vector>

#include "indwell/error.hpp"
#include "stencil/course.hpp"

namespace indwell::test {
namespace {

constexpr Extents shape = {4, 6, 8};
constexpr std::int64_t cells = 4 * 6 * 8;
using Values = std::vector<float>;

Values ripples(std::int64_t count = cells) {
  Values values(count);
  for (std::int64_t index = 0; index < count; ++index)
    values[index] = std::sin(static_cast<float>(index * index));
  return values;
}

Grid<float> grid(Values& values, std::int64_t offset = 0) { return {values.data() + offset, shape}; }

Values stepped(Values values, std::int64_t steps, Grid<const float> source = {}) {
  Values result(cells);
  stencil(grid(values), grid(result), {.coefficients = heat(0.1), .steps = steps}, source);
  return result;
}

std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_REFUSED(words, ...) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, words, error_of([&] { __VA_ARGS__; }))

TEST(StencilFront, RefusesBadArguments) {
  Values values = ripples();
  const Grid<float> u = grid(values);
  const Grid<float> thin{u.data, {2, 6, 8}}, huge{u.data, {1 << 30, 1 << 30, 8}};
  EXPECT_REFUSED("at least 3", stencil(thin, thin));
  EXPECT_REFUSED("output is 2 x 6 x 8", stencil(u, thin));
  EXPECT_REFUSED("source is 2 x 6 x 8", stencil(u, u, {}, thin));
  EXPECT_REFUSED("larger than any memory", stencil(huge, huge));
  EXPECT_REFUSED("null", stencil(u, {nullptr, shape}));
  EXPECT_REFUSED("with itself", stencil(u, {u.data, shape, {8, 8, 1}}));
  EXPECT_REFUSED("one GPU", stencil({u.data, shape, u.strides, Device::cuda(0)},
                                    {u.data, shape, u.strides, Device::cuda(1)}));
  EXPECT_REFUSED("c2 is 1e+39", stencil(u, u, {.coefficients = Coefficients{0, 0, 1e39}}));
  EXPECT_REFUSED("-1 steps", stencil(u, u, {.steps = -1}));
  EXPECT_REFUSED("tolerance", stencil(u, u, {.until = -1}));
  EXPECT_REFUSED("needs a step", stencil(u, u, {.steps = 0, .until = 1}));
  for (const double rate : {0.17, -0.01, double{NAN}}) EXPECT_REFUSED("1/6", heat(rate));
  for (const double rate : {0.16666667, 0.1666667}) EXPECT_EQ(heat(rate), heat(1.0 / 6));
  EXPECT_EQ(values, ripples());
}

RC_GTEST_PROP(StencilFront, AnyOverlapIsSafe, ()) {
  Values memory = ripples(3 * cells);
  const auto somewhere = [&] { return grid(memory, *rc::gen::element(0, 1, 50, 192, 384)); };
  const auto copy_of = [](Grid<float> from) { return Values(from.data, from.data + cells); };
  const Grid<float> input = somewhere(), output = somewhere(), source = somewhere();
  const std::int64_t steps = *rc::gen::element(0, 1, 2, 3, 9);
  const Values expected = stepped(copy_of(input), steps, source);
  stencil(input, output, {.coefficients = heat(0.1), .steps = steps}, source);
  RC_ASSERT(copy_of(output) == expected);
}

TEST(StencilFront, AnAverageKeepsItsSumInFloat32) {
  for (const double rate : {0.01, 0.05, 0.1, 0.13, 0.15, 0.16, 1.0 / 6}) {
    const auto w = stepping::rounded<float>(heat(rate));
    EXPECT_EQ(w.centre + 2.0 * w.z_before + 2.0 * w.y_before + 2.0 * w.x_before, 1) << rate;
    EXPECT_TRUE(w.z_before == w.z_after && w.y_before == w.y_after && w.x_before == w.x_after);
    EXPECT_NEAR(w.x_before, rate, 6e-7 * rate);
    EXPECT_NEAR(w.centre, heat(rate)[0], 6e-7 * heat(rate)[0]);
  }
}

TEST(StencilFront, LegsAreWholePassesOfATenthOfASecond) {
  EXPECT_EQ(stepping::leg_steps(5000, 1e-3), 96);
  EXPECT_EQ(stepping::leg_steps(110, 1e-3), 110);
  EXPECT_EQ(stepping::leg_steps(5000, 0.02), 24);
  EXPECT_EQ(stepping::leg_steps(5000, 9), 1);
}

TEST(StencilFront, LegsToAToleranceStartShort) {
  Values values = ripples();
  std::int64_t done = 0;
  const RunOptions run{.progress = [&](std::int64_t steps, std::int64_t, double) {
    EXPECT_LE(steps - done, std::max(done, stepping::first_steps_to_tolerance));
    done = steps;
  }};
  const StencilOptions options{heat(1.0 / 6), on_all_axes(Boundary::periodic), 5000, 1e-4};
  stencil(grid(values), grid(values), options, {}, run);
  EXPECT_EQ(done, 5000);
}

TEST(StencilFront, SnapshotsAndCancellationLeaveWholeSteps) {
  Values values = ripples();
  std::vector<std::int64_t> seen;
  const auto look = [&](std::int64_t step) {
    seen.push_back(step);
    EXPECT_EQ(values, stepped(ripples(), step));
  };
  const StencilOptions options{
      .coefficients = heat(0.1), .steps = 100, .snapshot_every = 3, .snapshot = look};
  std::int64_t done = 0;
  const RunOptions run{.cancelled = [&] { return done >= 9; },
                       .progress = [&](std::int64_t steps, std::int64_t, double) { done = steps; }};
  EXPECT_THROW(stencil(grid(values), grid(values), options, {}, run), Cancelled);
  EXPECT_EQ(seen, (std::vector<std::int64_t>{3, 6, 9}));
  EXPECT_EQ(values, stepped(ripples(), done));
}

TEST(StencilFront, TellsOverflowFromBadValues) {
  Values values = ripples(), bad = ripples(), result(cells);
  bad[48 + 2 * 8 + 3] = INFINITY;
  const Values kept = bad;
  EXPECT_REFUSED("input holds infinity at [1, 2, 3]", stencil(grid(bad), grid(result)));
  EXPECT_REFUSED("input holds", stencil(grid(bad), grid(bad), {.steps = 4}));
  EXPECT_REFUSED("source holds", stencil(grid(values), grid(values), {.steps = 4}, grid(bad)));
  EXPECT_EQ(bad, kept);
  EXPECT_EQ(values, ripples());
  EXPECT_REFUSED("Laplacian is unstable",
                 stencil(grid(values), grid(result), {.steps = 1LL << 50}, {}, {.device = Device::cpu()}));
  EXPECT_EQ(stencil(grid(bad), grid(result), {.check_finite = false}).steps, 1);
}

TEST(StencilFront, GivesUpOnlyOnAToleranceThatCannotBeMet) {
  Values values = ripples(), result(cells), ones(cells, 1);
  const auto settle = [&](Coefficients weights, Boundary kind, Grid<const float> source = {},
                          std::optional<std::int64_t> limit = {}) {
    return stencil(grid(values), grid(result), {weights, on_all_axes(kind), limit, 1e-4}, source);
  };
  EXPECT_REFUSED("does not converge", settle(heat(1.0 / 6), Boundary::periodic));
  EXPECT_REFUSED("; give the cell itself a weight", settle(heat(1.0 / 6), Boundary::periodic));
  EXPECT_REFUSED("; give the source a sink", settle(heat(0.1), Boundary::insulated, grid(ones)));
  EXPECT_REFUSED("falling at 1,", settle(heat(0.1), Boundary::insulated, grid(ones)));
  EXPECT_FALSE(settle(heat(0.1), Boundary::insulated, grid(ones), 5000).converged);
  // A checkerboard that fades far more slowly than heat spreads.
  const StencilResult slow = settle(heat(0.16665), Boundary::periodic);
  EXPECT_TRUE(slow.converged);
  EXPECT_GT(slow.steps, 10000);
}

TEST(StencilFront, ARateOfJustUnderASixthDampsWhatRoundingFeeds) {
  constexpr Extents cube = {24, 24, 24};
  Values values(24 * 24 * 24), result(values.size());
  for (std::size_t cell = 0; cell < values.size(); ++cell)
    values[cell] = (cell / 24 / 24 + cell / 24 + cell) % 2 == 0 ? 99 : 101;
  const auto settle = [&](double rate) {
    return stencil({values.data(), cube}, Grid<float>{result.data(), cube},
                   {.coefficients = heat(rate), .until = 1e-4});
  };
  EXPECT_REFUSED("a heat rate of 0.16", settle(1.0 / 6));
  EXPECT_TRUE(settle(0.16).converged);
}

TEST(StencilFront, WaitsOutTheFlatStartOfAUniformSource) {
  constexpr Extents rod = {3, 3, 60};
  std::vector<double> values(3 * 3 * 60);
  const double one = 1;
  const StencilOptions options{
      .coefficients = heat(0.1),
      .boundaries = Boundaries{Boundary::periodic, Boundary::insulated, Boundary::fixed},
      .until = 1e-3};
  const Grid<double> u{values.data(), rod};
  EXPECT_TRUE(stencil(u, u, options, {&one, rod, {0, 0, 0}}).converged);
  EXPECT_NEAR(values[30], 30 * 29 / (2 * 0.1), 5);
}

}  // namespace
}  // namespace indwell::test
