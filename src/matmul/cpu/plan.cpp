#include "matmul/cpu/plan.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace indwell::product::cpu {
namespace {

constexpr std::int64_t tile_depth = 512, dot_depth = 1024, narrow_dot_depth = 4096;
constexpr std::int64_t most_dot_cols = 32, most_sweep_rows = 8;

/// A single row or column lies either way round, so give it the stride that kernels like best.
template <class Value>
void straighten(Strided<Value>& x) {
  if (x.rows == 1) x.row_stride = 1;
  if (x.cols == 1) x.col_stride = 1;
}

/// The size of the fewest even blocks of at most `most`.
int block_of(std::int64_t depth, std::int64_t most, std::int64_t unit) {
  return static_cast<int>(depth <= most ? depth : round_up(ceil_div(depth, ceil_div(depth, most)), unit));
}

/// Rough counts of the cycles that one matrix takes, which need only rank the ways to compute it.
class Costs {
 public:
  Costs(const Product& product, const Kernels& kernels)
      : p_(product),
        lanes_(kernels.lanes),
        m_(static_cast<double>(product.rows())),
        n_(static_cast<double>(product.cols())),
        k_(static_cast<double>(product.depth())) {}

  [[nodiscard]] double tiles() const {
    const double vectors = m_ * in_vectors(p_.cols()), blocks = 1 + k_ / tile_depth;
    const bool ragged = (p_.cols() & (lanes_ - 1)) != 0;
    const double writing = p_.c.col_stride == 1 ? vectors + (ragged ? 4 * m_ : 0) : 1.5 * m_ * n_;
    return k_ * std::max(vectors * (p_.cols() <= lanes_ ? 0.6 : 0.5), 4.0) + blocks * writing +
           packing(p_.b) + (ragged ? 2 * k_ : 0) +
           (m_ * k_ > 8192 && m_ > 32 && (k_ > 48 || n_ > 64) ? packing(p_.a) : 0);
  }

  [[nodiscard]] double dots() const {
    if (p_.cols() > most_dot_cols) return INFINITY;
    const double start = m_ * n_ == 1 ? 0 : 150;
    const double entries = m_ * n_ == 1 ? 2 : static_cast<double>(round_up<std::int64_t>(p_.rows(), 4)) * n_;
    const double writing = (p_.c.row_stride == 1 ? 2 : 4) + (p_.depth() % 8 == 0 ? 0 : 1);
    return start + entries * (0.6 * in_vectors(p_.depth()) + writing * (1 + k_ / dot_depth)) + packing(p_.a) +
           packing(p_.b.transposed());
  }

  /// What any way takes, to read and write each value once.
  [[nodiscard]] double traffic() const { return (m_ * k_ + k_ * n_ + m_ * n_) / 8 + 40; }

 private:
  [[nodiscard]] double in_vectors(std::int64_t values) const {
    return static_cast<double>((values + lanes_ - 1) >> std::countr_zero(static_cast<unsigned>(lanes_)));
  }

  /// To lay `x` out by rows.
  [[nodiscard]] double packing(const Strided<const float>& x) const {
    if (x.col_stride == 1) return 0;
    const auto values = static_cast<double>(x.rows * x.cols);
    if (x.row_stride != 1 || x.cols < lanes_) return 1.2 * values;
    if (x.rows <= 4 && x.col_stride == x.rows) return 0.5 * values;
    return std::min(1.2 * values, 0.5 * lanes_ * in_vectors(x.rows) * static_cast<double>(x.cols));
  }

  const Product& p_;
  int lanes_;
  double m_, n_, k_;
};

Order order_of_dots(const Product& product) {
  return {product.rows() * product.cols() == 1 ? Method::dot : Method::dots,
          block_of(product.depth(), product.cols() <= 3 ? narrow_dot_depth : dot_depth, 16)};
}

Order order_of_tiles(const Product& product, int lanes) {
  const Strided<const float>& b = product.b;
  if (std::max({product.rows(), product.cols(), product.depth()}) <= (product.batch() > 1 ? 32 : 16)) {
    return {Method::small, static_cast<int>(product.depth())};
  }
  // One row would not repay the packing that tiles need for a short last vector.
  const std::int64_t least_cols = product.rows() > 1 ? 256 : b.cols % lanes == 0 ? 128 : lanes;
  const bool large = b.cols >= least_cols && b.rows * b.cols > (product.rows() > 1 ? 1 << 17 : 1 << 12);
  const bool sweep = product.rows() <= most_sweep_rows && b.col_stride == 1 && b.rows > 16 && large;
  return {sweep ? Method::sweep : Method::tiles, block_of(product.depth(), tile_depth, 8)};
}

}  // namespace

std::int64_t cached_values() {
  static const std::int64_t values = [] {
    std::int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return std::clamp<std::int64_t>(bytes > 0 ? bytes : 1 << 20, 256 << 10, 2 << 20) / 2 / 4;
  }();
  return values;
}

Plan plan_for(const Product& product, const Kernels& kernels) {
  Product straight = product;
  straighten(straight.a);
  straighten(straight.b);
  straighten(straight.c);
  const Product turned = straight.transposed();
  const Costs one(straight, kernels), other(turned, kernels);
  const double cycles[] = {one.tiles(), other.tiles(), one.dots(), other.dots()};
  const auto best = std::ranges::min_element(cycles) - cycles;
  const Product& chosen = best % 2 == 0 ? straight : turned;
  return {chosen, best < 2 ? order_of_tiles(chosen, kernels.lanes) : order_of_dots(chosen),
          (cycles[best] + one.traffic()) * static_cast<double>(product.batch())};
}

std::int64_t depth_slices(const Plan& plan) {
  constexpr double least_slice_cycles = 15'000;
  constexpr std::int64_t enough = 64, most_partial_sums = 1 << 22;
  const Product& p = plan.product;
  const std::int64_t least_depth =
      plan.order.method == Method::sweep
          ? 128 * (p.rows() + 1)
          : 8 * std::clamp<std::int64_t>(std::max(p.rows(), p.cols()), 128, most_partial_sums);
  if (p.depth() < 4 * least_depth || p.batch() >= 16) return 1;
  // More slices than threads need still keep a very long sum accurate.
  const auto wanted =
      std::max(enough, static_cast<std::int64_t>(std::sqrt(static_cast<double>(p.depth()) / tile_depth)));
  const auto affordable = static_cast<std::int64_t>(
      std::min(plan.cycles / static_cast<double>(p.batch()) / least_slice_cycles, 1e6));
  const std::int64_t slices =
      std::min({wanted, affordable, p.depth() / least_depth, most_partial_sums / (p.rows() * p.cols())});
  return slices < 4 ? 1 : static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(slices)));
}

}  // namespace indwell::product::cpu
