#include "matmul/check/expected.hpp"

#include <algorithm>
#include <numbers>
#include <span>
#include <vector>

namespace indwell::product {
namespace {

using Place = std::array<std::int64_t, 3>;

/// A sum that drifts further than this share of |A||B| is wrong, however it came about.
constexpr double most_drift = 1e-3;
/// For both operands, where |A||B| overflows.
constexpr float shrink = 0x1p-32F;

template <class Value>
Value& at(const Strided<Value>& x, const Place& place) {
  return x.data[(x.batch == 1 ? 0 : place[0] * x.batch_stride) + place[1] * x.row_stride +
                place[2] * x.col_stride];
}

std::int64_t size_of(const Strided<const float>& x) { return x.batch * x.rows * x.cols; }

/// Calls `visit(place, position)` in row-major order.
void for_each_place(const Strided<const float>& x, auto visit) {
  if (size_of(x) == 0) return;
  std::int64_t position = 0;
  for (std::int64_t index = 0; index < x.batch; ++index) {
    for (std::int64_t row = 0; row < x.rows; ++row) {
      for (std::int64_t col = 0; col < x.cols; ++col) visit(Place{index, row, col}, position++);
    }
  }
}

/// Dense matrices in the shape of others.
struct Dense {
  explicit Dense(const Strided<const float>& like)
      : memory(size_of(like), 1),
        view{.data = memory.data(), .rows = like.rows, .cols = like.cols, .batch = like.batch} {}

  Matrix memory;
  Strided<float> view;
};

/// |x| times `scale`, but 0 for infinities and NaN, as no bound is asked for where they land.
Dense sizes(const Strided<const float>& x, float scale) {
  if (x.col_stride > x.row_stride && x.row_stride > 0) {
    Dense flipped = sizes(x.transposed(), scale);
    flipped.view = flipped.view.transposed();
    return flipped;
  }
  Dense copy(x);
  for_each_place(x, [&](const Place& place, std::int64_t position) {
    const float value = at(x, place);
    copy.view.data[position] = std::isfinite(value) ? std::abs(value) * scale : 0;
  });
  return copy;
}

/// |A||B|, with each operand times `scale`.
Dense product_of_sizes(const Claim& claim, float scale, const RunOptions& run) {
  Dense product(claim.result);
  matmul(sizes(claim.a, scale).view, sizes(claim.b, scale).view, product.view, {}, run);
  return product;
}

/// The largest error of a plain float32 loop over one value's terms, as a share of their sizes so far.
double drift_at(const Claim& claim, const Place& place) {
  double exact = 0, size = 0, drift = 0;
  float plain = 0;
  for (std::int64_t k = 0; k < claim.a.cols; ++k) {
    const double term = double{at(claim.a, {place[0], place[1], k})} * at(claim.b, {place[0], k, place[2]});
    exact += term;
    plain = static_cast<float>(plain + term);
    size += std::abs(term);
    if (std::isfinite(plain) && size > 0x1p-100) drift = std::max(drift, std::abs(plain - exact) / size);
  }
  return drift;
}

double error_of(float result, double expected) {
  if (std::isfinite(result) && std::isfinite(expected)) return std::abs(result - expected);
  // A float64 beyond float32's range rounds to an infinity.
  return result == static_cast<float>(expected) || (std::isnan(result) && std::isnan(expected)) ? 0
                                                                                                : INFINITY;
}

/// The largest power of ten up to `size`, which is positive and finite.
double decade_of(double size) {
  constexpr int lowest = -325;
  static const std::vector<double> powers = [] {
    std::vector<double> all;
    for (int exponent = lowest; exponent <= 309; ++exponent) all.push_back(std::pow(10.0, exponent));
    return all;
  }();
  const auto below =
      static_cast<std::size_t>(std::ilogb(size) * (std::numbers::ln2 / std::numbers::ln10) - lowest);
  return powers[below + (powers[below + 1] <= size)];
}

/// Half a unit in the last place that a file would have given to a value.
class Printing {
 public:
  /// `coarse` takes the digits at their word. Otherwise whole numbers are exact, and no number is taken to
  /// have fewer significant digits than the 6 of printf's %g, unless all are printed as by %e.
  Printing(const Expected& expected, bool coarse) : half_precision_(expected.half_precision) {
    if (!expected.digits) return;
    const io::Digits& digits = *expected.digits;
    if (!digits.fractions && !coarse && !expected.rounded_to_whole) return;
    const int significant =
        coarse || digits.scientific ? digits.significant : std::max(digits.significant, 6);
    least_ = digits.significant == 0 && digits.decimals < 0 ? 0 : 0.5 * std::pow(10.0, -digits.decimals);
    relative_ = 5 * std::pow(10.0, -significant);
  }

  double operator()(double value) const {
    const double size = std::abs(value);
    if (half_precision_) return std::max(0x1p-11 * size, 0x1p-25);
    return relative_ * size <= least_ ? least_ : std::max(least_, relative_ * decade_of(size));
  }

 private:
  bool half_precision_;
  double least_ = 0, relative_ = 0;
};

class Checker {
 public:
  Checker(const Claim& claim, const Expected& expected, const RunOptions& run)
      : claim_(claim),
        expected_(expected),
        sizes_(product_of_sizes(claim, 1, run)),
        printing_(expected, false) {
    if (std::ranges::count(std::span(sizes_.view.data, size_of(claim.result)), INFINITY) > 0)
      shrunk_sizes_ = product_of_sizes(claim, shrink, run);
    constexpr double operand_epsilons[] = {0, 0x1p-10, 0x1p-7};
    share_ =
        rounding_allowance(claim.a.cols) + 2 * operand_epsilons[static_cast<int>(claim.options.precision)];
  }

  Verdict verdict() {
    Verdict verdict = compare();
    if (verdict.wrong > 0 && looks_rounded()) {
      printing_ = Printing(expected_, true);
      verdict = compare();
      verdict.taken_as_rounded = true;
    }
    return verdict;
  }

 private:
  [[nodiscard]] Difference difference(const Place& place, std::int64_t position) const {
    const float result = at(claim_.result, place);
    const double expected = at(expected_.values, place);
    Difference found{place, result, expected, error_of(result, expected)};
    if (!std::isfinite(result) || !std::isfinite(expected)) return found;

    const auto [alpha, beta, precision] = claim_.options;
    double size = alpha == 0 ? 0 : sizes_.view.data[position];
    if (shrunk_sizes_ && std::isinf(size))
      size = double{shrunk_sizes_->view.data[position]} / shrink / shrink;
    size = std::abs(alpha) * size + (beta == 0 ? 0 : std::abs(double{beta} * at(claim_.start, place)));
    const double underflow = (std::abs(alpha) * static_cast<double>(claim_.a.cols) + 2) * 0x1p-149;
    // A finite result from terms that are not is wrong, and gets no room.
    found.bound = (std::isfinite(size) ? share_ * size : 0) + underflow + printing_(expected);
    return found;
  }

  Verdict compare() {
    Verdict verdict;
    for_each_place(claim_.result, [&](const Place& place, std::int64_t position) {
      Difference found = difference(place, position);
      if (found.error > found.bound && verdict.wrong == 0) {
        // Roundings of like terms do not cancel. Where a plain loop drifts, so may either product.
        share_ = std::max(share_, std::min(rounding_allowance(0) + 2 * drift_at(claim_, place), most_drift));
        found = difference(place, position);
      }
      const bool wrong = found.error > found.bound;
      verdict.wrong += wrong;
      const bool larger = found.error > verdict.largest.error || position == 0;
      if (wrong ? verdict.wrong == 1 || larger : verdict.wrong == 0 && larger) verdict.largest = found;
    });
    return verdict;
  }

  /// Rounding moves many values, some up and some down, and some far. A mistake in a few, a shift or faint
  /// noise does not. Single digits, as in a matrix of zeros or the identity, are meant exactly.
  [[nodiscard]] bool looks_rounded() const {
    if (!expected_.digits || expected_.digits->significant < 2) return false;
    const Printing coarse(expected_, true);
    std::int64_t open = 0, above = 0, below = 0;
    bool far = false;
    for_each_place(claim_.result, [&](const Place& place, std::int64_t position) {
      const double expected = at(expected_.values, place);
      if (!std::isfinite(expected) || coarse(expected) <= printing_(expected)) return;
      const Difference found = difference(place, position);
      open += found.error > 0;
      far = far || found.error > coarse(expected) / 2;
      if (found.error > found.bound) ++(found.result > expected ? above : below);
    });
    return far && std::min(above, below) >= std::max<std::int64_t>(3, open / 8);
  }

  const Claim& claim_;
  const Expected& expected_;
  Dense sizes_;
  std::optional<Dense> shrunk_sizes_;
  Printing printing_;
  double share_ = 0;
};

}  // namespace

Verdict check(const Claim& claim, const Expected& expected, const RunOptions& run) {
  return Checker(claim, expected, run).verdict();
}

double bytes_to_check(const Claim& claim) {
  double values = 0;
  for (const Strided<const float>& x : {claim.a, claim.b, claim.result})
    values += static_cast<double>(x.batch) * static_cast<double>(x.rows) * static_cast<double>(x.cols);
  return sizeof(float) * values;
}

}  // namespace indwell::product
