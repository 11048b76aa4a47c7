#include "stencil/support.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <span>
#include <sstream>

#include "core/random.hpp"
#include "indwell/matrix.hpp"

namespace indwell::stencil_test {
namespace {

Cells noise(const Case& problem, std::uint64_t seed, double scale) {
  const Random random(seed, Purpose::synthetic_data);
  Cells cells(problem.size());
  for (std::size_t index = 0; index < cells.size(); ++index) {
    const double value = scale * (static_cast<double>(random.bits(index)) * 0x1p-63 - 1);
    cells[index] = problem.float64 ? value : static_cast<float>(value);
  }
  return cells;
}

/// A grid on a device, between guards. They are NaN, so that using one shows as well as writing one.
template <class Value>
class Guarded {
 public:
  /// Without `cells`, the grid is NaN too.
  Guarded(const Extents& shape, const Cells& cells, int misalignment, Device device)
      : shape_(shape), first_(guard + misalignment), size_(shape[0] * shape[1] * shape[2]) {
    before_.assign(first_ + size_ + guard, std::nanf("0x1234"));
    std::ranges::copy(cells, before_.begin() + first_);
    const auto words = static_cast<std::int64_t>(before_.size() * sizeof(Value) / sizeof(float));
    memory_ = Matrix::copy_of({reinterpret_cast<const float*>(before_.data()), words, 1}, device);
  }

  Grid<Value> grid() {
    return {.data = reinterpret_cast<Value*>(memory_.data()) + first_,
            .shape = shape_,
            .device = memory_.device()};
  }

  [[nodiscard]] Cells cells() const {
    const std::vector<Value> now = read();
    return {now.begin() + first_, now.end() - guard};
  }

  [[nodiscard]] bool is_intact(bool but_for_cells) const {
    std::vector<Value> now = read();
    if (but_for_cells) std::copy_n(before_.begin() + first_, size_, now.begin() + first_);
    return std::ranges::equal(std::as_bytes(std::span(now)), std::as_bytes(std::span(before_)));
  }

 private:
  static constexpr std::int64_t guard = 256;

  [[nodiscard]] std::vector<Value> read() const {
    std::vector<Value> now(before_.size());
    std::memcpy(now.data(), Matrix::copy_of(memory_).data(), now.size() * sizeof(Value));
    return now;
  }

  Extents shape_;
  std::int64_t first_, size_;
  std::vector<Value> before_;
  Matrix memory_;
};

template <class Value>
Stepped step_as(Device device, const Case& problem, const Cells& cells) {
  const Device home = problem.on_host ? Device::cpu() : device;
  Guarded<Value> input(problem.shape, cells, problem.misalignment[0], home),
      other(problem.shape, {}, problem.misalignment[1], home),
      source(problem.shape, problem.source(), problem.misalignment[2], home);
  Guarded<Value>& output = problem.in_place ? input : other;
  const StencilResult result = stencil(
      input.grid(), output.grid(), {problem.coefficients, problem.boundaries, problem.steps, problem.until},
      problem.has_source ? source.grid() : Grid<Value>{}, {.device = device, .threads = problem.threads});
  EXPECT_EQ(result.device, device);
  EXPECT_TRUE(output.is_intact(true) && input.is_intact(problem.in_place) && source.is_intact(false))
      << problem.describe() << "memory outside the output was written";
  return {output.cells(), result};
}

template <class Agree>
testing::AssertionResult compare(const Case& problem, const Cells& found, const Cells& wanted, Agree agree) {
  const auto [one, other] = std::ranges::mismatch(found, wanted, agree);
  if (one == found.end()) return testing::AssertionSuccess();
  const std::int64_t index = one - found.begin(), row = index / problem.shape[2];
  return testing::AssertionFailure() << problem.describe() << "cell [" << row / problem.shape[1] << ", "
                                     << row % problem.shape[1] << ", " << index % problem.shape[2] << "] is "
                                     << *one << ", not " << *other;
}

std::vector<test::Backend> all_backends() {
  std::vector<test::Backend> found = test::backends("INDWELL_STENCIL_PLAN",
                                                    {{""},
                                                     {"_single", "single"},
                                                     {"_sweep", "sweep"},
                                                     {"_small_tiles", "small-tiles"},
                                                     {"_small_bricks", "small-bricks"},
                                                     {"_small_card", "", "portable"},
                                                     {"_small_card_sweep", "sweep", "portable"}},
                                                    "small-tiles");
  for (test::Backend& backend : found) std::ranges::replace(backend.name, '-', '_');
  return found;
}

}  // namespace

Cells Case::input() const { return noise(*this, 1, 1); }

Cells Case::source() const { return has_source ? noise(*this, 2, 0.1) : Cells{}; }

std::string Case::describe() const {
  std::ostringstream text;
  text << shape[0] << " x " << shape[1] << " x " << shape[2] << (float64 ? " float64, " : " float32, ")
       << steps << " steps,";
  for (const Boundary boundary : boundaries) {
    text << ' ' << std::array{"fixed", "zero", "periodic", "insulated"}[static_cast<int>(boundary)];
  }
  text << (has_source ? ", a source" : "") << (in_place ? ", in place" : "")
       << (on_host ? ", on the host" : "") << ", misaligned by " << misalignment[0] << ' ' << misalignment[1]
       << ' ' << misalignment[2] << ", " << threads << " threads";
  if (until) text << ", until " << *until;
  return text.str() + "\n  ";
}

Stepped step_on(Device device, const Case& problem, const Cells& input) {
  return problem.float64 ? step_as<double>(device, problem, input) : step_as<float>(device, problem, input);
}

testing::AssertionResult same_bits(const Case& problem, const Cells& found, const Cells& wanted) {
  return compare(problem, found, wanted, [](double one, double other) {
    return std::bit_cast<std::uint64_t>(one) == std::bit_cast<std::uint64_t>(other);
  });
}

testing::AssertionResult StencilTest::steps_correctly(const Case& problem) {
  const Cells source = problem.source();
  Cells wanted = problem.input();
  const auto [found, result] = step(problem, wanted);
  if (result.steps != problem.steps) {
    return testing::AssertionFailure() << problem.describe() << "took " << result.steps << " steps";
  }
  double gain = 0, bound = 1, error = 0;
  for (const double weight : problem.coefficients) gain += std::abs(weight);
  for (std::int64_t done = 0; done < problem.steps; ++done) {
    wanted = reference_step(wanted, problem.shape, problem.coefficients, problem.boundaries, source);
    bound = gain * bound + (problem.has_source ? 0.1 : 0);
    error = gain * error + 8 * bound * (problem.float64 ? DBL_EPSILON : FLT_EPSILON);
  }
  return compare(problem, found, wanted,
                 [&](double one, double other) { return std::abs(one - other) <= error; });
}

INSTANTIATE_TEST_SUITE_P(On, StencilTest, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace indwell::stencil_test
