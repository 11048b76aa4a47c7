// Aliasing, placement, repeatability, threads and refusals.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <thread>

#include "core/simd.hpp"
#include "indwell/error.hpp"
#include "matmul/support.hpp"

namespace indwell::matmul_test {
namespace {

using Input = Strided<const float>;

/// One of each way in which work is shared out.
constexpr std::array threaded_shapes = {Shape{150, 170, 190}, Shape{310, 530, 290}, Shape{3, 70'001, 5},
                                        Shape{1, 300'007, 1}, Shape{701, 603, 1},   Shape{1, 603, 701},
                                        Shape{5, 6, 7, 3001}};

TEST_P(MatmulTest, TheResultMayReplaceAnInput) {
  for (const int size : {5, 150}) {
    const Case problem{.shape = {size, size, size, 2}, .kind = Kind::integers, .options = {.beta = 1}};
    for (const Device home : {GetParam().device, Device::cpu()}) {
      for (const auto replaced : {&Operands::a, &Operands::b}) {
        Operands operands(problem);
        operands.c = operands.*replaced;
        Matrix a = operands.a.placed_on(home), b = operands.b.placed_on(home);
        Matrix& c = replaced == &Operands::a ? a : b;
        matmul(operands.a.in(a), operands.b.in(b), operands.c.in(c), problem.options, on_device());
        Array result = operands.c;
        result.read(c);
        EXPECT_TRUE(is_product(problem, operands, result));
      }
    }
  }
}

TEST_P(MatmulTest, AllThreeMayBeOverlappingBlocksOfOneMatrix) {
  constexpr int size = 90, rows = 50, depth = 60, cols = 70;
  Array whole(1, size, size);
  whole.for_each([&](auto index, auto row, auto col) {
    whole(index, row, col) = static_cast<float>((row * 7 + col * col) % 11);
  });
  Array wanted = whole;
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) {
      float& sum = wanted(0, 20 + row, 10 + col) = 0;
      for (int k = 0; k < depth; ++k) sum += whole(0, 1 + row, 2 + k) * whole(0, 15 + col, 30 + k);
    }
  }
  Matrix memory = whole.placed_on(GetParam().device);
  const Strided<float> x = whole.in(memory);
  matmul(x.block(1, 2, rows, depth), x.block(15, 30, cols, depth).transposed(), x.block(20, 10, rows, cols),
         {}, on_device());
  whole.read(memory);
  EXPECT_EQ(whole.memory, wanted.memory);
}

TEST_P(MatmulTest, OperandsMayLiveAnywhere) {
  const Device device = GetParam().device, host = Device::cpu();
  if (!device.is_cuda()) GTEST_SKIP() << "this takes two memories";
  for (int on_host = 0; on_host < 8; ++on_host) {
    const auto home = [&](int bit) { return (on_host & bit) != 0 ? host : device; };
    for (const Layout layout : {Layout{},
                                {.by_columns = true, .margin = 1, .row_sign = -1, .batch_sign = -1},
                                {.step = 3, .gap = 40, .col_sign = -1}}) {
      for (const Device worker : {device, host, on_host == 7 ? device : Device{}}) {
        Case problem{{21, 34, 27, 3}, Kind::integers, layout, layout, layout};
        EXPECT_TRUE(multiplies(problem, {home(1), home(2), home(4)}, {.device = worker}));
        problem.shared_b = true;
        problem.a.row_sign = 0;
        problem.options.beta = 1;
        EXPECT_TRUE(multiplies(problem, {home(1), home(2), home(4)}, {.device = worker}));
      }
    }
  }
}

TEST_P(MatmulTest, ReturnsAMatrixWhereItsOperandsLive) {
  const std::array<float, 6> values = {1, 2, 3, 4, 5, 6};
  const MatrixView wide{values.data(), 2, 3}, tall{values.data(), 3, 2};
  const Matrix placed = matmul(wide, Matrix::copy_of(tall, GetParam().device));
  const Matrix on_host = matmul(wide, tall, Precision::float32, on_device());
  EXPECT_EQ(placed.device(), GetParam().device);
  EXPECT_EQ(on_host.device(), Device::cpu());
  for (const Matrix* product : {&placed, &on_host}) {
    const Matrix c = Matrix::copy_of(*product);
    EXPECT_EQ(c.rows(), 2);
    EXPECT_EQ(std::vector(c.data(), c.data() + c.size()), (std::vector<float>{22, 28, 49, 64}));
  }
}

TEST_P(MatmulTest, GivesTheSameBitsEachTimeAndOnAnyThreads) {
  for (const Shape shape : threaded_shapes) {
    const Case problem{.shape = shape, .kind = Kind::positive, .options = {0.3F, 0.7F}};
    const Operands operands(problem);
    const auto on_threads = [&](int threads) {
      return multiply(operands, problem.options, on_the_device(),
                      {.device = GetParam().device, .threads = threads});
    };
    const Array first = on_threads(1);
    EXPECT_TRUE(is_product(problem, operands, first));
    for (const int threads : {2, 3, 16}) {
      EXPECT_TRUE(same_bits(first.memory, on_threads(threads).memory))
          << problem.describe() << threads << " threads";
    }
  }
}

TEST_P(MatmulTest, ServesSeveralCallersAtOnce) {
  std::vector<std::jthread> callers;
  for (const int size : {130, 170, 210}) {
    callers.emplace_back([size] {
      for (int turn = 0; turn < 3; ++turn)
        EXPECT_TRUE(multiplies({{size, size + turn, size}, Kind::integers}));
    });
  }
}

TEST_P(MatmulTest, KeepsSubnormalsThoughItsCallerFlushesThem) {
  const Case problem{{70, 70, 70}, Kind::subnormal_factor};
  const Operands operands(problem);
  const Array result = [&] {
    const FlushDenormals flush;
    return multiply(operands, {});
  }();
  EXPECT_TRUE(is_product(problem, operands, result));
}

TEST_P(MatmulTest, WorksAfterFork) {
  if (GetParam().device.is_cuda()) GTEST_SKIP() << "CUDA does not survive a fork";
  const auto works = [] {
    return multiplies({{200, 210, 220}, Kind::integers}, on_the_device(),
                      {.device = Device::cpu(), .threads = 3});
  };
  ASSERT_TRUE(works());
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(works() ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

TEST_P(MatmulTest, StopsWhenCancelledAndThenWorksAgain) {
  if (GetParam().device.is_cuda()) GTEST_SKIP() << "this is sized for a CPU";
  // Repeated values make years of work from one.
  const float one = 1;
  constexpr std::int64_t depth = std::int64_t{1} << 46;
  for (const int size : {1, 300}) {
    Matrix c(size, size);
    const auto after_a_product_of_its_own = [] {
      EXPECT_TRUE(multiplies({{100, 110, 120}, Kind::integers}));
      return true;
    };
    const RunOptions run{.device = Device::cpu(), .cancelled = after_a_product_of_its_own};
    EXPECT_THROW(matmul({&one, size, depth, 0, 0}, {&one, depth, size, 0, 0}, strided(c), {}, run),
                 Cancelled);
  }
  EXPECT_TRUE(multiplies({{200, 210, 220}, Kind::integers}));
}

/// Memory of more than 2^31 values, which are 0 or 1 by a pattern that no wrapped index would repeat.
class Huge {
 public:
  static constexpr std::int64_t rows = 65'539, cols = 32'771;
  static float value(std::int64_t place) { return place % 1009 < 3 ? 1 : 0; }

  explicit Huge(Device device) : memory_(rows, cols) {
    for (std::int64_t place = 0; place < memory_.size(); ++place) memory_.data()[place] = value(place);
    if (device.is_cuda()) memory_ = Matrix::copy_of(memory_, device);
  }

  Strided<float> matrix() { return strided(memory_); }

 private:
  Matrix memory_;
};

TEST_P(MatmulTest, HugeOperands) {
  if (!test::wants_huge_tests()) GTEST_SKIP() << "this takes 9 GB; set INDWELL_TEST_HUGE=1";
  const Device device = GetParam().device;
  Huge huge(device);
  const Strided<float> x = huge.matrix();
  const auto product = [&](const Input& a, const Input& b) {
    Matrix c(a.rows, b.cols);
    matmul(a, b, strided(c), {}, on_device());
    return c;
  };
  const auto some_rows = {std::int64_t{0}, x.rows / 2, x.rows - 9, x.rows - 1};

  // In `a` and in `b`: its rows times its first rows.
  for (const int width : {1, 136}) {
    const Matrix tall = product(x, x.block(0, 0, width, x.cols).transposed());
    const Matrix wide = product(x.block(0, 0, width, x.cols), x.transposed());
    for (const std::int64_t row : some_rows) {
      for (int col = 0; col < width; ++col) {
        float sum = 0;
        for (std::int64_t k = 0; k < x.cols; ++k)
          sum += Huge::value(row * x.cols + k) * Huge::value(col * x.cols + k);
        ASSERT_EQ(tall(row, col), sum) << row << ", " << col;
        ASSERT_EQ(wide(col, row), sum) << row << ", " << col;
      }
    }
  }

  // In the depth: all of it times itself.
  const Input line{.data = x.data, .rows = 1, .cols = x.rows * x.cols, .device = device};
  const std::int64_t ones = line.cols / 1009 * 3 + std::min<std::int64_t>(line.cols % 1009, 3);
  EXPECT_EQ(product(line, line.transposed())(0, 0), static_cast<float>(ones));

  // In `c`.
  for (const int depth : {1, 72}) {
    Array a(1, x.rows, depth), b(1, depth, x.cols);
    fill(Kind::integers, 1, a, b);
    Matrix left = a.placed_on(device), right = b.placed_on(device);
    matmul(a.in(left), b.in(right), x, {}, on_device());
    for (const std::int64_t row : some_rows) {
      const Matrix found = Matrix::copy_of({x.data + row * x.cols, 1, x.cols, device});
      for (std::int64_t col = 0; col < x.cols; ++col) {
        float sum = 0;
        for (int k = 0; k < depth; ++k) sum += a(0, row, k) * b(0, k, col);
        ASSERT_EQ(found(0, col), sum) << row << ", " << col;
      }
    }
  }
}

testing::AssertionResult refuses(const Input& a, const Input& b, const Strided<float>& c,
                                 const std::string& words) {
  try {
    matmul(a, b, c);
  } catch (const InputError& error) {
    if (std::string(error.what()).find(words) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
  return testing::AssertionFailure() << "no error";
}

TEST(Matmul, RefusesBadArgumentsAndWritesNothing) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const std::vector<float> ones(100, 1);
  std::vector<float> output(100, 7);
  const float* in = ones.data();
  float* out = output.data();
  EXPECT_TRUE(refuses({in, 2, 3}, {in, 4, 5}, {out, 2, 5}, "2 x 3 by 4 x 5"));
  EXPECT_TRUE(refuses({in, 2, 3}, {in, 3, 5}, {out, 5, 2}, "is 2 x 5, but its output is 5 x 2"));
  EXPECT_TRUE(refuses({in, 2, 2, 2, 1, 3}, {in, 2, 2, 2, 1, 4}, {out, 2, 2, 2, 1, 4}, "batches of 3 and 4"));
  EXPECT_TRUE(refuses({in, 2, 2, 2, 1, 3}, {in, 2, 2}, {out, 2, 2}, "make one of 1"));
  EXPECT_TRUE(refuses({in, 2, -3}, {in, -3, 5}, {out, 2, 5}, "negative"));
  EXPECT_TRUE(
      refuses({in, 2, most, 0, 0, 1, 0}, {in, most, 2, 0, 0, 1, 0}, {out, 2, 2}, "larger than any memory"));
  EXPECT_TRUE(refuses({in, 2, 2, -most - 1}, {in, 2, 2}, {out, 2, 2}, "larger than any memory"));
  EXPECT_TRUE(refuses({in, 2, 2}, {nullptr, 2, 2}, {out, 2, 2}, "b is 2 x 2, but its data is null"));
  EXPECT_TRUE(refuses({in, 2, 2}, {in, 2, 2}, {nullptr, 2, 2}, "c is 2 x 2, but its data is null"));
  for (const Strided<float> c :
       {Strided<float>{out, 3, 3, 2}, {out, 3, 3, 0}, {out, 3, 3, 1, -1}, {out, 3, 3, 3, 1, 2, 8}}) {
    EXPECT_TRUE(refuses({in, 3, 3}, {in, 3, 3}, c, "overlap"));
  }
  EXPECT_EQ(output, std::vector<float>(100, 7));
  EXPECT_THROW(matmul(MatrixView{in, 2, 3}, MatrixView{in, 2, 3}), InputError);
}

TEST(Matmul, IgnoresTheStridesOfSingleLinesAndTheDataOfUnreadInputs) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const std::array<float, 2> values = {3, 4};
  float c = 0;
  matmul({values.data(), 1, 2, most, 1, 1, most}, {values.data(), 2, 1, 1, -most - 1, 1, most},
         {&c, 1, 1, 0, most, 1, most});
  EXPECT_EQ(c, 25);
  matmul({nullptr, 1, 2}, {nullptr, 2, 1}, {&c, 1, 1}, {.alpha = 0, .beta = 2});
  EXPECT_EQ(c, 50);
}

TEST(Matmul, NeverFallsBackFromAGpuThatIsNotThere) {
  float value = 2;
  const Strided<float> here{&value, 1, 1};
  const Strided<float> away{.data = &value, .rows = 1, .cols = 1, .device = Device::cuda(99)};
  EXPECT_THROW(matmul(here, here, here, {}, {.device = Device::cuda(99)}), Error);
  EXPECT_THROW(matmul(away, here, here, {}, {.device = Device::cpu()}), Error);
  EXPECT_EQ(matmul(here, here, here), Device::cpu());
  EXPECT_EQ(value, 4);
}

}  // namespace
}  // namespace indwell::matmul_test
