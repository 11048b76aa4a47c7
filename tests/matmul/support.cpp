#include "matmul/support.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <sstream>

#include "core/random.hpp"
#include "matmul/cuda/tiles.hpp"

namespace indwell::matmul_test {
namespace {

constexpr const char* plan_variable = "INDWELL_MATMUL_PLAN";

std::vector<test::GpuVariant> usual_variants() {
  return {{""},
          {"_small_card", "", "portable"},
          {"_split", "split,128,1"},
          {"_small_card_split", "split,128,1", "portable"}};
}

std::vector<test::GpuVariant> all_variants() {
  std::vector<test::GpuVariant> variants = {{""}, {"_small_card", "", "portable"}};
  const auto add = [&](const std::string& plan, const std::string& limits = "") {
    std::string suffix = (limits.empty() ? "_" : "_small_card_") + plan;
    std::ranges::replace(suffix, ',', '_');
    variants.push_back({suffix, plan, limits});
  };
  add("untiled");
  for (const std::string splits : {",1", ",3"}) {
    for (std::size_t tile = 0; tile < product::tile_shapes.size(); ++tile)
      add("direct," + std::to_string(tile) + splits);
    add("split,64" + splits);
    add("split,128" + splits);
    add("split,64" + splits, "portable");
  }
  return variants;
}

bool split_is_forced() {
  const test::Settings& settings = MatmulTest::GetParam().settings;
  return settings.contains(plan_variable) && settings.at(plan_variable).starts_with("split");
}

/// All below `count` or, if they are more than `most`, the first, the last and one from each stretch between.
std::vector<std::int64_t> sample(std::int64_t count, std::int64_t most) {
  std::vector<std::int64_t> chosen(std::min(count, most));
  std::iota(chosen.begin(), chosen.end(), 0);
  if (count <= most) return chosen;
  const Random random(count, Purpose::split);
  for (std::int64_t i = 1; i < most; ++i)
    chosen[i] = i * count / most + static_cast<std::int64_t>(random.bits(i) % (count / most));
  chosen.back() = count - 1;
  return chosen;
}

struct Entry {
  double exact = 0, magnitude = 0;  ///< the latter sums the terms' absolute values
  float sequential = 0;

  Entry(const std::vector<float>& row, const std::vector<float>& col, float old,
        const MatmulOptions& options) {
    if (options.alpha != 0) sum(row.data(), col.data(), row.size());
    const double kept = options.beta == 0 ? 0 : double{options.beta} * old;
    exact = options.alpha * exact + kept;
    magnitude = std::abs(options.alpha) * magnitude + std::abs(kept);
    sequential = options.alpha * sequential + static_cast<float>(kept);
  }

 private:
  void sum(const float* row, const float* col, std::size_t depth) {
    double total = 0, size = 0;
    float rounded = 0;
    for (std::size_t k = 0; k < depth; ++k) {
      const double term = double{row[k]} * col[k];
      total += term;
      size += std::abs(term);
      rounded = static_cast<float>(rounded + term);
    }
    exact = total;
    magnitude = size;
    sequential = rounded;
  }
};

/// Compares entries one by one, and sums the squares of their errors, each as a share of its magnitude.
class Judge {
 public:
  explicit Judge(const Case& problem) : problem_(problem) {}

  bool accepts(float found, const Entry& entry) {
    const auto nearest = static_cast<float>(entry.exact);
    if (!std::isfinite(nearest)) return std::isnan(nearest) ? std::isnan(found) : found == nearest;
    if (entry.magnitude > 0) {
      squares_ += std::pow((found - entry.exact) / entry.magnitude, 2);
      sequential_squares_ += std::pow((entry.sequential - entry.exact) / entry.magnitude, 2);
      ++entries_;
    }
    return std::abs(found - entry.exact) <= allowed(entry.magnitude);
  }

  /// Over the sequential sum's error; 0 where the two cannot be compared, as with too few entries.
  [[nodiscard]] double error_ratio() const {
    const bool comparable = problem_.options.precision == Precision::float32 && entries_ >= 200 &&
                            !repeats_values() && problem_.shape.depth >= (split_is_forced() ? 256 : 32) &&
                            !picks_values();
    return comparable && squares_ > 0 ? std::sqrt(squares_ / sequential_squares_) : 0;
  }

 private:
  [[nodiscard]] bool picks_values() const {
    return problem_.kind == Kind::selected || problem_.kind == Kind::permuted;
  }

  [[nodiscard]] bool repeats_values() const {
    return std::ranges::any_of(std::array{problem_.a, problem_.b},
                               [](const Layout& x) { return x.row_sign * x.col_sign * x.batch_sign == 0; });
  }

  [[nodiscard]] double allowed(double magnitude) const {
    const Precision precision = problem_.options.precision;
    if (precision == Precision::float32 &&
        (problem_.kind == Kind::integers || problem_.kind == Kind::graph || picks_values()))
      return 0;
    const double operands = precision == Precision::tf32       ? 0x1.01p-10
                            : precision == Precision::bfloat16 ? 0x1.01p-7
                                                               : 0;
    const double roundings = static_cast<double>(picks_values() ? 1 : problem_.shape.depth) + 16;
    const double underflow = FLT_TRUE_MIN * std::max(1.0, std::abs(double{problem_.options.alpha}));
    return (operands + roundings * FLT_EPSILON / 2) * magnitude + roundings * underflow;
  }

  const Case& problem_;
  double squares_ = 0, sequential_squares_ = 0;
  std::int64_t entries_ = 0;
};

/// Checks every entry of an exact product at the cost of reading it: `result * x` must be
/// `alpha * a * (b * x) + beta * c * x`.
bool checksums_agree(const Case& problem, const Operands& operands, const Array& result) {
  const auto [rows, depth, cols, batch] = problem.shape;
  const auto [alpha, beta, precision] = problem.options;
  const auto weighed = [&](const Array& x, std::int64_t index, std::int64_t row) {
    double sum = 0;
    for (std::int64_t col = 0; col < problem.shape.cols; ++col)
      sum += static_cast<double>(1 + col % 61) * x(index, row, col);
    return sum;
  };
  std::vector<double> b_times_x(alpha == 0 ? 0 : depth);
  for (std::int64_t index = 0; index < batch; ++index) {
    for (std::int64_t k = 0; k < std::ssize(b_times_x); ++k) b_times_x[k] = weighed(operands.b, index, k);
    for (std::int64_t row = 0; row < rows; ++row) {
      double wanted = beta == 0 ? 0 : beta * weighed(operands.c, index, row);
      for (std::int64_t k = 0; k < std::ssize(b_times_x); ++k)
        wanted += alpha * b_times_x[k] * operands.a(index, row, k);
      if (weighed(result, index, row) != wanted) return false;
    }
  }
  return true;
}

bool gaps_are_untouched(Array before, const Array& after) {
  before.for_each([&](auto index, auto row, auto col) { before(index, row, col) = after(index, row, col); });
  return same_bits(before.memory, after.memory);
}

}  // namespace

std::string Case::describe() const {
  std::ostringstream text;
  text << shape.rows << " x " << shape.depth << " x " << shape.cols << ", batch " << shape.batch << ", kind "
       << static_cast<int>(kind) << ", alpha " << options.alpha << ", beta " << options.beta << ", precision "
       << static_cast<int>(options.precision) << ", seed " << seed << (shared_a ? ", shared a" : "")
       << (shared_b ? ", shared b" : "");
  for (const auto& [name, x] : {std::pair{'a', a}, {'b', b}, {'c', c}}) {
    text << "\n  " << name << (x.by_columns ? " by columns" : " by rows") << ", step " << x.step << ", gap "
         << x.gap << ", margin " << x.margin << ", signs " << x.row_sign << ' ' << x.col_sign << ' '
         << x.batch_sign;
  }
  return text.str() + "\n  ";
}

Operands::Operands(const Case& problem)
    : a(problem.shared_a ? 1 : problem.shape.batch, problem.shape.rows, problem.shape.depth, problem.a),
      b(problem.shared_b ? 1 : problem.shape.batch, problem.shape.depth, problem.shape.cols, problem.b),
      c(problem.shape.batch, problem.shape.rows, problem.shape.cols, problem.c) {
  if (problem.options.alpha != 0) fill(problem.kind, problem.seed, a, b);
  if (problem.options.beta == 0) return;
  const Random random(problem.seed, Purpose::initial_weights);
  c.for_each([&, drawn = 0](auto index, auto row, auto col) mutable {
    c(index, row, col) = static_cast<float>(random.bits(drawn++) % 17) - 8;
  });
}

Array MatmulTest::multiply(const Operands& operands, const MatmulOptions& options, const Homes& homes,
                           const RunOptions& run) {
  Matrix a = operands.a.placed_on(homes.a), b = operands.b.placed_on(homes.b),
         c = operands.c.placed_on(homes.c);
  const Device worker = matmul(operands.a.in(a), operands.b.in(b), operands.c.in(c), options, run);
  EXPECT_EQ(worker, run.device == Device{} ? GetParam().device : run.device);
  Array result = operands.c;
  result.read(c);
  return result;
}

testing::AssertionResult MatmulTest::is_product(const Case& problem, const Operands& operands,
                                                const Array& result) {
  const auto fault = [&] { return testing::AssertionFailure() << problem.describe(); };
  if (!gaps_are_untouched(operands.c, result)) return fault() << "memory beside the result was written";

  const auto [rows, depth, cols, batch] = problem.shape;
  const auto matrices = sample(batch, 100);
  const std::int64_t terms = GetParam().device.is_cuda() ? 8'000'000 : 1'500'000;
  const std::int64_t entries = std::max<std::int64_t>(terms / (depth + 8) / (std::ssize(matrices) + 1), 256);
  const auto square = static_cast<std::int64_t>(std::sqrt(entries));
  const auto some_rows = sample(rows, std::max(square, entries / (cols + 1)));
  const auto some_cols = sample(cols, entries / (std::ssize(some_rows) + 1) + 2);
  Judge judge(problem);
  std::vector columns(some_cols.size(), std::vector<float>(depth));
  std::vector<float> line(depth);
  for (const std::int64_t index : matrices) {
    for (std::int64_t k = 0; k < depth; ++k) {
      for (std::size_t j = 0; j < columns.size(); ++j) columns[j][k] = operands.b(index, k, some_cols[j]);
    }
    for (const std::int64_t row : some_rows) {
      for (std::int64_t k = 0; k < depth; ++k) line[k] = operands.a(index, row, k);
      for (std::size_t j = 0; j < columns.size(); ++j) {
        const Entry entry(line, columns[j], operands.c(index, row, some_cols[j]), problem.options);
        const float found = result(index, row, some_cols[j]);
        if (judge.accepts(found, entry)) continue;
        return fault() << "matrix " << index << ", row " << row << ", column " << some_cols[j] << " is "
                       << found << ", not " << entry.exact;
      }
    }
  }
  if (judge.error_ratio() > 1.5)
    return fault() << "the error is " << judge.error_ratio() << " times a sequential sum's";
  if (problem.kind == Kind::integers && problem.options.precision == Precision::float32 &&
      !checksums_agree(problem, operands, result)) {
    return fault() << "an entry outside the sample is wrong";
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult MatmulTest::multiplies(const Case& problem, const Homes& homes,
                                                const RunOptions& run) {
  const Operands operands(problem);
  return is_product(problem, operands, multiply(operands, problem.options, homes, run));
}

INSTANTIATE_TEST_SUITE_P(On, MatmulTest, testing::ValuesIn(test::backends(plan_variable, usual_variants())),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(On, MatmulEveryPlanTest,
                         testing::ValuesIn(test::backends(plan_variable, all_variants())),
                         testing::PrintToStringParamName());

}  // namespace indwell::matmul_test
