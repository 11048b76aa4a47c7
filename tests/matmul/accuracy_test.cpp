// Products of every shape, layout and kind of data, against float64.
#include <rapidcheck.h>

#include <cmath>

#include "matmul/support.hpp"

namespace indwell::matmul_test {
namespace {

constexpr Layout by_rows, by_columns{.by_columns = true};
constexpr Layout unaligned{.gap = 3, .margin = 1};
constexpr std::array odd_layouts = {
    unaligned,
    Layout{.by_columns = true, .gap = 5, .margin = 3},
    Layout{.gap = 4, .margin = 4},
    Layout{.step = 2, .margin = 2},
    Layout{.by_columns = true, .step = 3, .gap = 1},
    Layout{.row_sign = -1},
    Layout{.margin = 1, .col_sign = -1},
    Layout{.by_columns = true, .row_sign = -1, .col_sign = -1, .batch_sign = -1},
};
constexpr MatmulOptions scaled{.alpha = -2, .beta = 0.5F};

/// Bits 0 to 2 of `turns` transpose `a`, `b` and `c`.
Case turned(Case problem, int turns) {
  problem.a.by_columns = (turns & 1) != 0;
  problem.b.by_columns = (turns & 2) != 0;
  problem.c.by_columns = (turns & 4) != 0;
  return problem;
}

TEST_P(MatmulEveryPlanTest, Shapes) {
  for (const Shape shape : {Shape{1, 1, 1},
                            {3, 0, 5},
                            {2, 3, 5},
                            {128, 64, 128},
                            {129, 65, 257},
                            {257, 300, 131},
                            {1, 293, 151},
                            {151, 293, 1},
                            {67, 1, 70}}) {
    EXPECT_TRUE(multiplies({shape, Kind::integers}));
  }
}

TEST_P(MatmulEveryPlanTest, Layouts) {
  for (int turns = 0; turns < 8; ++turns) {
    EXPECT_TRUE(multiplies(
        turned({turns % 3 == 0 ? Shape{68, 100, 136} : Shape{70, 99, 133}, Kind::integers}, turns)));
  }
  for (std::size_t i = 0; i < odd_layouts.size(); i += 2) {
    const auto layout = [&](std::size_t skip) { return odd_layouts[(i + skip) % odd_layouts.size()]; };
    EXPECT_TRUE(multiplies({.shape = {37, 72, 44, 2},
                            .kind = Kind::integers,
                            .a = layout(0),
                            .b = layout(1),
                            .c = layout(3),
                            .shared_a = i == 2,
                            .shared_b = i == 4,
                            .options = scaled}));
  }
}

TEST_P(MatmulEveryPlanTest, KindsOfData) {
  for (const Kind kind : kinds) EXPECT_TRUE(multiplies({{35, 290, 43}, kind}));
}

TEST_P(MatmulTest, EmptyAndTinyShapes) {
  for (const int rows : {0, 1, 2, 5}) {
    for (const int depth : {0, 1, 3, 4}) {
      for (const int cols : {0, 1, 2, 7}) {
        EXPECT_TRUE(multiplies({{rows, depth, cols}}));
        EXPECT_TRUE(multiplies({.shape = {rows, depth, cols, rows + 1}, .c = unaligned, .options = scaled}));
      }
    }
  }
  EXPECT_TRUE(multiplies({.shape = {3, 4, 5, 0}, .c = unaligned, .shared_b = true}));
}

TEST_P(MatmulTest, EachSizeUpToSomeTiles) {
  for (int size = 1; size <= 70; ++size) {
    for (const Shape shape : {Shape{size, 19, 37}, {13, size, 21}, {15, 17, size}}) {
      EXPECT_TRUE(multiplies(turned({.shape = shape, .kind = Kind::integers, .c = unaligned}, size % 4)));
    }
  }
}

TEST_P(MatmulTest, TileEdgesAndPrimes) {
  int turns = 0;
  for (const Shape shape : {Shape{127, 129, 128},
                            {128, 127, 129},
                            {129, 128, 127},
                            {255, 257, 256},
                            {256, 256, 257},
                            {257, 513, 255},
                            {509, 67, 1031},
                            {1543, 521, 101},
                            {97, 1033, 211},
                            {4201, 33, 263}}) {
    EXPECT_TRUE(multiplies(turned({shape, Kind::integers}, turns++)));
  }
}

TEST_P(MatmulTest, MoreThanOneThreadPacksAtOnce) {
  EXPECT_TRUE(multiplies({{1543, 257, 531}, Kind::integers, by_columns}, on_the_device(),
                         {.device = GetParam().device, .threads = 1}));
}

TEST_P(MatmulTest, SkinnyShapes) {
  for (const Shape shape : {Shape{1, 20'011, 1},
                            {301, 523, 1},
                            {1, 523, 301},
                            {301, 1, 223},
                            {5003, 3, 2},
                            {2, 3, 5003},
                            {3, 9001, 5},
                            {7, 601, 263},
                            {263, 601, 7},
                            {2003, 17, 19},
                            {20, 4099, 24},
                            {4999, 1, 1},
                            {1, 5003, 2},
                            {1, 5003, 3},
                            {5003, 3, 1},
                            {5003, 4, 1}}) {
    for (int turns = 0; turns < 4; ++turns) {
      EXPECT_TRUE(multiplies(turned(
          {.shape = shape, .kind = Kind::integers, .options = turns % 3 == 0 ? MatmulOptions{} : scaled},
          turns + 4 * (turns % 2))));
    }
  }
}

TEST_P(MatmulTest, GapsAndReversedAxes) {
  for (const Shape shape : {Shape{37, 53, 41, 2}, {1, 70, 45}, {45, 70, 1}, {1, 300, 1}, {3, 4, 2, 9}}) {
    for (const Layout& layout : odd_layouts) {
      EXPECT_TRUE(multiplies({shape, Kind::integers, layout}));
      EXPECT_TRUE(multiplies({shape, Kind::integers, by_rows, layout}));
      EXPECT_TRUE(multiplies({shape, Kind::integers, by_rows, by_columns, layout}));
      EXPECT_TRUE(multiplies({.shape = shape, .a = layout, .b = layout, .c = layout, .options = scaled}));
    }
  }
}

TEST_P(MatmulTest, RepeatedValues) {
  for (const Layout layout :
       {Layout{.row_sign = 0}, {.col_sign = 0}, {.batch_sign = 0}, {.row_sign = 0, .col_sign = 0}}) {
    for (const Shape shape : {Shape{37, 53, 41, 2}, {1, 70, 45}, {45, 70, 1}}) {
      EXPECT_TRUE(multiplies({shape, Kind::integers, layout}));
      EXPECT_TRUE(multiplies({shape, Kind::integers, by_rows, layout}));
    }
  }
}

TEST_P(MatmulTest, Batches) {
  for (const Shape shape : {Shape{4, 4, 4, 1001},
                            {3, 3, 1, 500},
                            {1, 9, 1, 300},
                            {1, 33, 17, 40},
                            {17, 33, 1, 40},
                            {33, 65, 40, 7},
                            {130, 140, 150, 2}}) {
    for (int shared = 0; shared < 4; ++shared) {
      const Case problem{.shape = shape,
                         .kind = Kind::integers,
                         .shared_a = (shared & 1) != 0,
                         .shared_b = (shared & 2) != 0};
      EXPECT_TRUE(multiplies(problem));
      EXPECT_TRUE(multiplies(turned(problem, 7 - shared % 2)));
    }
  }
  EXPECT_TRUE(multiplies({{2, 1, 2, 70'001}, Kind::integers}));  // More than a CUDA grid's second axis holds.
}

TEST_P(MatmulTest, AlphaAndBeta) {
  for (const float alpha : {0.0F, 1.0F, -0.37F}) {
    for (const float beta : {0.0F, 1.0F, 1.9F}) {
      for (const Shape shape : {Shape{33, 47, 35}, {18, 1100, 21}, {70, 90, 1}, {5, 0, 9}}) {
        EXPECT_TRUE(multiplies({.shape = shape, .c = unaligned, .options = {alpha, beta}}));
      }
    }
  }
}

TEST_P(MatmulTest, KindsOfData) {
  for (const Kind kind : kinds) {
    int turns = 0;
    for (const Shape shape : {Shape{33, 32, 47}, {19, 1100, 27}, {1, 70, 301}, {301, 70, 1}, {5, 3, 7, 11}}) {
      EXPECT_TRUE(multiplies(turned({shape, kind}, turns++ % 3)));
    }
  }
}

TEST_P(MatmulTest, InfinitiesAndNanLandWhereTheyShould) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    for (const Shape shape :
         {Shape{21, 13, 19}, {67, 131, 35}, {1, 37, 1}, {11, 37, 1}, {1, 37, 11}, {3, 301, 2}}) {
      EXPECT_TRUE(multiplies(turned({.shape = shape,
                                     .kind = Kind::not_finite,
                                     .options = seed < 6 ? MatmulOptions{} : scaled,
                                     .seed = seed},
                                    static_cast<int>(seed % 4))));
    }
  }
}

TEST_P(MatmulTest, LongSums) {
  EXPECT_TRUE(multiplies({{16, 10'007, 17}, Kind::normal}));
  for (const Shape shape : {Shape{1, 1'000'003, 1}, {3, 100'003, 2}, {16, 10'007, 17}}) {
    const Case problem{shape, Kind::positive};
    const Operands operands(problem);
    const Array result = multiply(operands, {});
    EXPECT_TRUE(is_product(problem, operands, result));
    if (GetParam().device.is_cuda()) continue;
    double exact = 0;
    for (std::int64_t k = 0; k < shape.depth; ++k) exact += double{operands.a(0, 0, k)} * operands.b(0, k, 0);
    EXPECT_NEAR(result(0, 0, 0) / exact, 1, 1e-6) << problem.describe();
  }
}

TEST_P(MatmulEveryPlanTest, LooserPrecisionsKeepTheirBoundsAndTheRange) {
  for (const Precision precision : {Precision::tf32, Precision::bfloat16}) {
    for (const Kind kind :
         {Kind::positive, Kind::huge_factor, Kind::huge_times_tiny, Kind::selected, Kind::not_finite}) {
      EXPECT_TRUE(multiplies({.shape = {35, 70, 43}, .kind = kind, .options = {.precision = precision}}));
    }
  }
}

TEST_P(MatmulTest, RandomCases) {
  EXPECT_TRUE(rc::check([] {
    const auto below = [](int end) { return *rc::gen::resize(100, rc::gen::inRange(0, end)); };
    const auto size = [&] { return 1 + below(std::array{1, 4, 20, 70, 200}[below(5)]); };
    const auto layout = [&](bool input) {
      const auto sign = [&] { return std::array{1, 1, 1, 1, 1, -1, 0}[below(input ? 7 : 6)]; };
      return Layout{below(2) == 0, 1 + below(5) / 4, below(2) * below(9), below(5), sign(), sign(), sign()};
    };
    Case problem{{size(), size(), size(), 1 + below(2) * below(5)},
                 Kind::integers,
                 layout(true),
                 layout(true),
                 layout(false),
                 below(3) == 0,
                 below(3) == 0};
    problem.kind = std::array{Kind::integers, Kind::normal, Kind::scaled_lines, Kind::not_finite}[below(4)];
    problem.options = {std::array{1.0F, 1.0F, -2.0F, 0.0F}[below(4)],
                       std::array{0.0F, 0.0F, 1.0F, 0.5F}[below(4)]};
    problem.seed = below(1000);
    const auto result = multiplies(problem);
    if (!result) RC_FAIL(result.message());
  }));
}

TEST_P(MatmulTest, LargeProductsOnAGpu) {
  if (!GetParam().device.is_cuda()) GTEST_SKIP() << "these are sized for a GPU";
  int turns = 0;
  for (const Kind kind : kinds) EXPECT_TRUE(multiplies(turned({{1501, 1499, 1503}, kind}, turns++)));
  for (const Shape shape : {Shape{2048, 1024, 2304},
                            {130, 40'001, 260},
                            {40'001, 260, 130},
                            {3001, 5003, 1},
                            {1, 5003, 3001},
                            {513, 520, 515, 9}}) {
    EXPECT_TRUE(multiplies({.shape = shape, .kind = Kind::integers, .c = unaligned, .options = scaled}));
    EXPECT_TRUE(multiplies(turned({shape, Kind::positive}, turns++)));
  }
  for (const Precision precision : {Precision::tf32, Precision::bfloat16}) {
    EXPECT_TRUE(multiplies(
        {.shape = {1501, 1499, 1503}, .kind = Kind::scaled_lines, .options = {.precision = precision}}));
  }
  const Device host = Device::cpu();
  EXPECT_TRUE(
      multiplies({{1501, 1499, 1503}, Kind::integers, unaligned, by_columns, unaligned}, {host, host, host}));
}

}  // namespace
}  // namespace indwell::matmul_test
