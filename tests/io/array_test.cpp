// Matrix files, and the check of a product against one.
#include "io/array/array.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <bit>
#include <cmath>

#include "core/random.hpp"
#include "io/mutation.hpp"
#include "io/scratch.hpp"
#include "matmul/check/expected.hpp"

namespace indwell::testing {
namespace {

using Floats = std::vector<float>;

template <class Value = float>
io::Array<Value> read_text(std::string_view text) {
  const Scratch scratch;
  return io::read_array<Value>(scratch.file(text, "m.raw"));
}

Floats values_of(const io::Array<float>& array) {
  return {array.values.get(), array.values.get() + array.shape[0] * array.shape[1]};
}

int draw(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

TEST(RawFile, IsReadAsPeopleTypeIt) {
  for (const char* text : {
           "2 3\n1.5 -2 3\n100000 0.25 6\n",
           "\uFEFF2 3\r\n1.5 -2. +3\r\n1E5 .25 6",
           "2 3\r1.5\t-2\t3\r\r1e+5\t2.5e-1\t6\r",
           "2,3,\n1.5,-2,3\n100000, 0.25, 6\n,,\n",
           "2;3\n1,5;-2;3\n100000;0,25;6",
           "2,3\n\"1,5\",\"-2\",\"3\"\n100000,\"0,25\",\"6\"",
           "2 3\n1,5 -2 3\n100000 ,25 6",
           "Matrix A, run 7\n\n% saved today\n2 x 3\n1.5 \u22122\n3 100000\n0.25\n6\n\n",
           "# 2 3\n1.5 -2\n3 100000 0.25 6",
           "# 2 3\n2 3  # rows, columns\n1.5 -2 3 # 7 8\n# 9\n100000 0.25 6",
           "# (2, 3)\n1.5 -2 3\n100000 0.25 6",
           "2.0 3.0\n[[1.5 -2 3]\n [100000 0.25 6]]",
       }) {
    const io::Array<float> array = read_text(text);
    ASSERT_EQ(array.shape, (io::Shape{2, 3})) << text;
    EXPECT_EQ(values_of(array), (Floats{1.5, -2, 3, 1e5, 0.25, 6})) << text;
  }
  EXPECT_EQ(read_text("# 2 2\n1 1\n2 3").shape, (io::Shape{2, 2}));
  for (const char* text : {"2 2\n1,2\n3,4", "2 2\n[1,2; 3,4]", "4 1\n1,2,3,4", "1 4\n1,2 3;4"})
    EXPECT_EQ(values_of(read_text(text)), (Floats{1, 2, 3, 4})) << text;
  EXPECT_EQ(read_text("5 0").shape, (io::Shape{5, 0}));
}

TEST(RawFile, FaultsAreNamed) {
  const std::pair<const char*, const char*> faults[] = {
      {"", "m.raw is empty"},
      {"words\nonly", "m.raw has no header"},
      {"\n1.5 2 3\n4 5 6", "holds '1.5 2 3', which is not a header"},
      {"%%MatrixMarket matrix array real general\n2 2\n1\n3\n2\n4", "scipy.io.mmread"},
      {"-2 2\n1 2 3 4", "not a header"},
      {"2 2\n1 2\n3", "m.raw holds 3 numbers, but its header on line 1 says 2 x 2, which is 4; check line 3"},
      {"A\n2 2\n1 2 3 4 5", "m.raw holds 5 numbers, but its header on line 2 says 2 x 2, which is 4"},
      {"2 2\n1,,\n3,4", "holds 3 numbers"},
      {"2 2\n1,5 2,5\n3,5", "holds 6 numbers (3 if its commas are decimal marks)"},
      {"2 3\n1,5 2,5 3,5\n", "holds '1,5', and if that is one number the file holds 3, not the 6"},
      {"2;3\n1,5;2;3\n4;5", "holds '1,5', and if that is one number the file holds 5, not the 6"},
      {"2 3\n1 2,000 3\n4 5", "holds '2,000', and if"},
      {"4000000000000 4000000000000\n1", "holds 1 number, but"},
      {"2 2\r\n1 2\r\n3 4x", "line 3 of"},
      {"1 2\n1 2\nTotal 3", "holds 'Total', which is not a number"},
      {"1 2\n1 1e39", "holds '1e39', which is too large for float32"},
      {"1 2\n1,234 5,678", "holds '1,234', whose comma may be"},
      {"1 2\n1,234.5 2.5", "holds '1,234.5', whose digits are grouped"},
      {"1,2\n2.5,\"1,234.5\"", "holds '1,234.5', whose digits are grouped"},
      {"1 2\n1 #DIV/0!", "holds '#DIV/0!', which is not a number"},
      {"1 2\n1 1.#INF", "holds '#INF', which is not a number"},
      {"1 2\n1.234,5 2,5", "holds '1.234,5', whose digits are grouped"},
      {"\xFF\xFE"
       "1",
       "UTF-16"},
  };
  for (const auto& fault : faults)
    EXPECT_TRUE(refuses([&] { read_text(fault.first); }, fault.second)) << fault.first;
}

TEST(RawFile, DoubtsAreNoted) {
  for (const char* text : {"1 1\n1e-60", "1 1\n1,5", "2 3\n1 2\n3 4\n5 6"})
    EXPECT_EQ(read_text(text).notes.size(), 1U) << text;
  EXPECT_TRUE(read_text("2 3\n1 2 3\n4 5 0e-60").notes.empty());
}

void expect_round_trip(std::int64_t rows, std::int64_t cols, std::uint64_t seed, io::ArrayFormat format) {
  // Any bits, and every other value of an everyday size. 7.038531e-26 changes if it is read through a double.
  Floats values{INFINITY, -INFINITY, NAN, -0.0F, 0x1p-149F, 0x1.fffffep127F, 7.038531e-26F};
  const Random random(seed, Purpose::synthetic_data);
  for (std::uint64_t i = 0; std::ssize(values) < rows * cols; ++i)
    values.push_back(i % 2 == 0 ? 100 * random.normal(i)
                                : std::bit_cast<float>(static_cast<std::uint32_t>(random.bits(i))));
  const Scratch scratch;
  io::OutputFile file(scratch / "m");
  io::write_array(file, format, {values.data(), rows, cols}, {rows, cols}, {}, {.threads = 3});
  const io::Array<float> array = io::read_array<float>(scratch / "m", {.threads = 3});
  ASSERT_EQ(array.shape, (io::Shape{rows, cols}));
  for (std::size_t i = 0; const float value : values_of(array)) {
    const float written = values[i++];
    ASSERT_TRUE(std::isnan(written) ? std::isnan(value)
                                    : value == written && std::signbit(value) == std::signbit(written))
        << written;
  }
}

TEST(ArrayFile, KeepsEveryBit) {
  expect_round_trip(3, 50'021, 0, io::ArrayFormat::raw);  // in several pieces
  EXPECT_TRUE(rc::check([](std::uint64_t seed, bool text) {
    expect_round_trip(draw(0, 12), draw(0, 12), seed, text ? io::ArrayFormat::raw : io::ArrayFormat::npy);
    RC_ASSERT_FALSE(::testing::Test::HasFailure());
  }));
}

TEST(ArrayFile, IsReadOrRefusedWhateverItsDamage) {
  const std::string npy = std::string("\x93NUMPY\1\0\x3E\0", 10) +
                          "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }  \n" +
                          std::string(24, '@');
  const std::string originals[] = {npy, "A\n2 3 # c\n1.5 -2e3 inf\n4 5. 6\n", "# 2 2\n1,5;2\n3;4,25"};
  for (const std::string& original : originals) ASSERT_EQ(read_text(original).shape[0], 2);
  EXPECT_TRUE(rc::check([&] {
    for (const std::string& original : originals) {
      try {
        RC_ASSERT(read_text<double>(mutated(original)).shape.size() <= 3U);
      } catch (const InputError& error) {
        RC_ASSERT(std::string_view(error.what()).find("m.raw") != std::string_view::npos);
      }
    }
  }));
}

/// Checks a row of `results`, each a product of depth 1, against the text of a row.
bool matches_text(const Floats& results, std::string_view numbers, bool rounded_to_whole = false) {
  const io::Array<double> expected = read_text<double>(fmt::format("1 {}\n{}", results.size(), numbers));
  const float one = 1;
  const Strided<const float> row{results.data(), 1, std::ssize(results)};
  return product::check({{&one, 1, 1}, row, {}, row},
                        {expected.matrices(), expected.digits, rounded_to_whole})
             .wrong == 0;
}

TEST(Check, AllowsForPrintingAndNoMore) {
  EXPECT_TRUE(matches_text({310.004, 290.796, 12.254}, "310. 290.8 12.25"));
  EXPECT_FALSE(matches_text({310.01, 290.8, 12.25}, "310. 290.8 12.25"));
  EXPECT_FALSE(matches_text({310, 290.81, 12.25}, "310. 290.8 12.25"));
  EXPECT_TRUE(matches_text({1234567, 0.5}, "1.23457e+06 0.5"));
  EXPECT_TRUE(matches_text({1234, 0.01234, 0}, "1.23e+03 1.23e-02 0.00e+00"));
  EXPECT_FALSE(matches_text({1234, 0.0124}, "1.23e+03 1.23e-02"));
  EXPECT_FALSE(matches_text({3.4, 1e-5}, "3 1e-05"));
  EXPECT_FALSE(matches_text({100'400}, "1E5"));
}

TEST(Check, TakesWholeNumbersAsExactUnlessPlainlyRounded) {
  const char* whole = "10 20 30 40 50 60";
  EXPECT_FALSE(matches_text({10, 20, 30.4, 40, 50, 60}, whole));
  EXPECT_FALSE(matches_text({10.4, 20.4, 30.4, 40.4, 50.4, 60.4}, whole));
  EXPECT_FALSE(matches_text({10.1, 19.9, 30.1, 39.9, 50.1, 59.9}, whole));
  EXPECT_TRUE(matches_text({10.4, 19.7, 30.1, 39.8, 50.3, 59.6}, whole));
  EXPECT_FALSE(matches_text({0.4, -0.3, 0.1, -0.2, 0.3, -0.4}, "0 0 0 0 0 0"));
  EXPECT_TRUE(matches_text({3.4}, "3", true));
  EXPECT_FALSE(matches_text({3.6}, "3", true));
}

bool matches_dot(const Floats& a, const Floats& b, float result, double expected,
                 MatmulOptions options = {}) {
  const product::Claim claim{
      {a.data(), 1, std::ssize(a)}, {b.data(), std::ssize(b), 1}, {}, {&result, 1, 1}, options};
  return product::check(claim, {{&expected, 1, 1}}, {.device = Device::cpu()}).wrong == 0;
}

TEST(Check, KnowsWhereInfinitiesAndNanBelong) {
  EXPECT_TRUE(matches_dot({INFINITY}, {0}, NAN, NAN));
  EXPECT_TRUE(matches_dot({INFINITY}, {1}, INFINITY, INFINITY));
  EXPECT_TRUE(matches_dot({1e30}, {1e30}, INFINITY, 1e60));
  for (const double wrong : {-double{INFINITY}, double{NAN}, 3e38})
    EXPECT_FALSE(matches_dot({1e30}, {1e30}, INFINITY, wrong));
  for (const double wrong : {INFINITY, NAN}) EXPECT_FALSE(matches_dot({1}, {1}, 1, wrong));
  EXPECT_FALSE(matches_dot({1}, {1}, NAN, 1));
}

TEST(Check, HoldsWhenTheSizesLeaveTheRange) {
  const Floats cancelling{3e38, -3e38, 1e38}, ones(3, 1);
  EXPECT_TRUE(matches_dot(cancelling, ones, 1e38, 1.000001e38));
  EXPECT_FALSE(matches_dot(cancelling, ones, 1e38, 1.001e38));
  EXPECT_TRUE(matches_dot({3e38, -3e38, 1e-38}, {1, 1, 1e38}, 1, 1e32));
  EXPECT_FALSE(matches_dot({3e38, -3e38, 1e-38}, {1, 1, 1e38}, 1, 1e34));
  EXPECT_TRUE(matches_dot({1e-30}, {1e-30}, 0, 1e-60));
  EXPECT_FALSE(matches_dot({1e-30}, {1e-30}, 0, 1e-42));
  EXPECT_TRUE(matches_dot({1e30, 1e-30}, {1e-30, 1e30}, 2, 2.000001));
}

TEST(Check, StaysTightOnLongSumsButAllowsAPlainLoopsDrift) {
  const Floats tenths(20'000, 0.1F), ones(tenths.size(), 1);
  float plain = 0;
  for (const float term : tenths) plain += term;
  ASSERT_GT(std::abs(plain / 2000 - 1), product::rounding_allowance(20'000));
  EXPECT_TRUE(matches_dot(tenths, ones, 2000, plain));
  EXPECT_FALSE(matches_dot(ones, ones, 20'000, 20'001));
  EXPECT_TRUE(matches_dot(ones, ones, 20'000, 20'001, {.precision = Precision::tf32}));
}

TEST(Check, PassesAnyOrderOfAddingAndFailsAThousandth) {
  EXPECT_TRUE(rc::check([](std::uint64_t seed) {
    const Random random(seed, Purpose::synthetic_data);
    const int depth = draw(1, 5000), lanes = 1 << draw(0, 6), kind = draw(0, 2);
    const float scale = std::ldexp(1.0F, draw(-50, 50));
    const auto value = [&](std::uint64_t i) {
      return scale * (kind == 0 ? random.normal(i) : random.uniform(kind == 1 ? i : i % 2));
    };
    Floats a(depth), b(depth), sums(lanes);
    double exact = 0, size = 0;
    for (int k = 0; k < depth; ++k) {
      a[k] = value(2 * k);
      b[k] = value(2 * k + 1);
      sums[k % lanes] += a[k] * b[k];
      exact += double{a[k]} * b[k];
      size += std::abs(double{a[k]} * b[k]);
    }
    float result = 0;
    for (const float sum : sums) result += sum;
    RC_ASSERT(matches_dot(a, b, result, exact));
    RC_ASSERT_FALSE(matches_dot(a, b, result, exact + 1e-3 * size));
  }));
}

}  // namespace
}  // namespace indwell::testing
