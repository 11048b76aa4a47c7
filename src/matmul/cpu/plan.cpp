#include "matmul/cpu/plan.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "matmul/layout.hpp"

namespace indwell::product::cpu {
namespace {

constexpr std::int64_t tile_depth = 512, dot_depth = 1024, narrow_dot_depth = 4096;
constexpr std::int64_t most_dot_cols = 32, most_sweep_rows = 16;
/// The most that a part takes at once: about a tenth of a second.
constexpr double longest_part_cycles = 3e8;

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
           packing(p_.b) + (ragged ? 2 * k_ : 0) + (m_ * k_ > 8192 && m_ > 32 ? packing(p_.a) : 0);
  }

  [[nodiscard]] double dots() const {
    if (p_.cols() > most_dot_cols) return INFINITY;
    const double entries = m_ * n_ == 1 ? 2 : static_cast<double>(round_up<std::int64_t>(p_.rows(), 4)) * n_;
    const double writing = p_.c.row_stride == 1 ? 2 : 3.5;
    return entries * (0.6 * in_vectors(p_.depth()) + writing * (1 + k_ / dot_depth)) + packing(p_.a) +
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
    const bool in_squares = x.row_stride == 1 && x.rows >= lanes_ && x.cols >= lanes_;
    return static_cast<double>(x.rows * x.cols) * (in_squares ? 0.5 : 1.2);
  }

  const Product& p_;
  int lanes_;
  double m_, n_, k_;
};

Order order_of_dots(const Product& product) {
  return {product.rows() * product.cols() == 1 ? Method::dot : Method::dots,
          block_of(product.depth(), product.cols() <= 3 ? narrow_dot_depth : dot_depth, 16)};
}

Order order_of_tiles(const Product& product) {
  const Strided<const float>& b = product.b;
  const bool sweep = product.rows() <= most_sweep_rows && b.col_stride == 1 && b.cols >= 256 && b.rows > 16 &&
                     b.rows * b.cols > (1 << 17);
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
  return {chosen, best < 2 ? order_of_tiles(chosen) : order_of_dots(chosen),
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
  const auto wanted = std::max(enough, static_cast<std::int64_t>(std::sqrt(p.depth() / tile_depth)));
  const auto affordable = static_cast<std::int64_t>(
      std::min(plan.cycles / static_cast<double>(p.batch()) / least_slice_cycles, 1e6));
  const std::int64_t slices =
      std::min({wanted, affordable, p.depth() / least_depth, most_partial_sums / (p.rows() * p.cols())});
  return slices < 4 ? 1 : static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(slices)));
}

std::int64_t Partition::Cut::start(int part) const {
  const std::int64_t all = units();
  return std::min(extent, (all / parts * part + all % parts * part / parts) * unit);
}

Partition::Partition(const Plan& plan, const Kernels& kernels, int threads)
    : plan_(plan),
      batch_{plan.product.batch(), 1},
      rows_{plan.product.rows(), kernels.tile_rows},
      cols_{plan.product.cols(), kernels.tile_cols} {
  if (plan.order.method == Method::sweep) rows_.unit = rows_.extent;
  if (plan.order.method == Method::dots) {
    rows_.unit = 16;
    cols_.unit = cols_.extent;
  }
  for (int factor = threads, rest = threads; rest > 1; rest /= factor) {  // The largest prime factor first.
    factor = rest;
    for (int divisor = 2; divisor * divisor <= factor;) {
      if (factor % divisor == 0) {
        factor /= divisor;
      } else {
        ++divisor;
      }
    }
    for (int fewer = factor; fewer > 1 && !cut(fewer);) --fewer;
  }
  // Spare parts let threads that are ahead relieve the others, but each part packs for itself.
  const auto part_cycles = [&] { return plan.cycles / count(); };
  const auto cheap_to_cut = [&] { return batch_.size() >= 2 || rows_.size() + cols_.size() >= 1536; };
  while (threads > 1 && count() < 8 * threads && part_cycles() > 1e6 && cheap_to_cut() && cut(2)) continue;
  const double blocks = std::ceil(static_cast<double>(plan.product.depth()) / plan.order.depth_block);
  while (part_cycles() / blocks > longest_part_cycles && count() < (1 << 29) && cut(2)) continue;
}

bool Partition::cut(int factor) {
  const auto can_cut = [&](const Cut& axis) { return axis.units() >= std::int64_t{axis.parts} * factor; };
  const auto cuts_evenly = [&](const Cut& axis) {
    const std::int64_t parts = std::int64_t{axis.parts} * factor;
    return axis.units() % parts == 0 || axis.units() >= 8 * parts;
  };
  // More parts down pack more, and more parts across only read more, but must be of whole tiles.
  const bool across =
      can_cut(cols_) && (!can_cut(rows_) || cols_.size() * (cuts_evenly(cols_) ? 1.5 : 0.5) > rows_.size());
  Cut& side = across ? cols_ : rows_;
  Cut& axis = cuts_evenly(batch_) || !can_cut(side) ? batch_ : side;
  if (!can_cut(axis)) return false;
  axis.parts *= factor;
  return true;
}

std::int64_t Partition::stretch() const {
  const std::int64_t depth = plan_.product.depth(), block = plan_.order.depth_block;
  const double share = longest_part_cycles / (plan_.cycles / count());
  return share >= 1 ? depth
                    : round_up(1 + static_cast<std::int64_t>(share * static_cast<double>(depth)), block);
}

Product Partition::part(int index, std::int64_t depth) const {
  const auto range = [&](const Cut& axis) {
    const int part = index % axis.parts;
    index /= axis.parts;
    return std::pair{axis.start(part), axis.start(part + 1) - axis.start(part)};
  };
  const auto [col, cols] = range(cols_);
  const auto [row, rows] = range(rows_);
  const auto [first, batch] = range(batch_);
  const auto& [a, b, c, options] = plan_.product;
  const std::int64_t terms = std::min(stretch(), a.cols - depth);
  Product part{a.block(row, depth, rows, terms), b.block(depth, col, terms, cols),
               c.block(row, col, rows, cols), options};
  if (depth > 0) part.options.beta = 1;
  return matrices(part, first, batch);
}

}  // namespace indwell::product::cpu
