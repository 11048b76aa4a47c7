#include "matmul/cpu/partition.hpp"

#include <algorithm>
#include <cmath>

#include "matmul/layout.hpp"

namespace indwell::product::cpu {
namespace {

/// The most that a part takes at once: under a tenth of a second.
constexpr double longest_part_cycles = 2e8;

int largest_prime_factor(int number) {
  for (int divisor = 2; divisor * divisor <= number; ++divisor) {
    while (number % divisor == 0 && number > divisor) number /= divisor;
  }
  return number;
}

}  // namespace

std::int64_t Partition::Cut::start(int part) const {
  if (part == 0 || part == parts) return part == 0 ? 0 : extent;
  const std::int64_t all = units();
  return (all / parts * part + all % parts * part / parts) * unit;
}

Partition::Partition(const Plan& plan, const Kernels& kernels, int threads)
    : plan_(plan),
      batch_{plan.product.batch(), 1},
      rows_{plan.product.rows(), 1},
      cols_{plan.product.cols(), kernels.tile_cols},
      stretch_(plan.product.depth()) {
  if (plan.order.method == Method::sweep) rows_.unit = rows_.extent;
  if (plan.order.method == Method::dots) {
    rows_.unit = 16;
    cols_.unit = cols_.extent;
  }
  for (int rest = threads; rest > 1;) {
    int factor = largest_prime_factor(rest);
    rest /= factor;
    while (factor > 1 && !cut(factor)) --factor;
  }

  // Spare parts let threads that are ahead relieve the others, but each part packs for itself, which costs a
  // few threads more than they would gain.
  const auto part_cycles = [&] { return plan.cycles / count(); };
  const auto cheap_to_cut = [&] {
    return batch_.size() >= 2 || (threads > 4 && rows_.size() + cols_.size() > 1600);
  };
  while (threads > 1 && count() < 4 * threads && part_cycles() > 1e6 && cheap_to_cut()) {
    if (!cut(2)) break;
  }

  if (part_cycles() <= longest_part_cycles) return;
  const double blocks = std::ceil(static_cast<double>(stretch_) / plan.order.depth_block);
  while (part_cycles() / blocks > longest_part_cycles && count() < (1 << 29)) {
    if (!cut(2)) break;
  }
  const double stretches = std::ceil(part_cycles() / longest_part_cycles);
  stretch_ = static_cast<std::int64_t>(std::ceil(blocks / stretches)) * plan.order.depth_block;
}

bool Partition::cut(int factor) {
  const auto can_cut = [&](const Cut& axis) { return axis.units() >= std::int64_t{axis.parts} * factor; };
  const auto cuts_evenly = [&](const Cut& axis) {
    const std::int64_t parts = std::int64_t{axis.parts} * factor;
    return axis.units() % parts == 0 || axis.units() >= 8 * parts;
  };
  // In cycles: parts above each other both pack `b`, and parts side by side both read `a`, and fight over a
  // cache line in each row of `c`.
  const auto depth = static_cast<double>(plan_.product.depth());
  const double cost_down = 0.15 * depth * cols_.size();
  const double cost_across = (200 + 0.1 * depth) * rows_.size() * (cuts_evenly(cols_) ? 1 : 3);
  Cut& side = can_cut(cols_) && (!can_cut(rows_) || cost_across < cost_down) ? cols_ : rows_;
  Cut& axis = cuts_evenly(batch_) || !can_cut(side) ? batch_ : side;
  if (!can_cut(axis)) return false;
  axis.parts *= factor;
  return true;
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
