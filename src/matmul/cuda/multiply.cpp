// Cuts a product into pieces that are short enough for one launch and small enough for the workspace.
#include <algorithm>

#include "core/cancel.hpp"
#include "matmul/cuda/plan.hpp"
#include "matmul/layout.hpp"

namespace indwell::product {
namespace {

constexpr std::int64_t largest_extent = 1 << 30;
/// For a piece, by the estimate for an H100. Other cards and doubtful data take several times as long.
constexpr double most_microseconds = 20'000;
/// For padding and the splits' sums, beyond the size of the operands.
constexpr std::size_t spare_bytes = std::size_t{32} << 20;

/// The two halves of the batch or, failing that, of the longest extent.
std::pair<Product, Product> halves(const Product& whole) {
  Product first = whole, second = whole;
  const std::int64_t rows = whole.rows(), depth = whole.depth(), cols = whole.cols();
  const std::int64_t extent = whole.batch() > 1 ? whole.batch() : std::max({rows, depth, cols});
  const std::int64_t half = extent > 512 ? round_up<std::int64_t>(extent / 2, 256) : extent / 2,
                     rest = extent - half;
  if (whole.batch() > 1) return {matrices(whole, 0, half), matrices(whole, half, rest)};
  if (extent == rows) {
    first.a.rows = first.c.rows = half;
    second.a = whole.a.block(half, 0, rest, depth);
    second.c = whole.c.block(half, 0, rest, cols);
  } else if (extent == cols) {
    const auto [left, right] = halves(whole.transposed());
    return {left.transposed(), right.transposed()};
  } else {
    first.a.cols = first.b.rows = half;
    second.a = whole.a.block(0, half, rows, rest);
    second.b = whole.b.block(half, 0, rest, cols);
    second.options.beta = 1;
  }
  return {first, second};
}

void multiply_in_pieces(const gpu::Scope& scope, const Product& product, std::size_t most_bytes,
                        const std::function<bool()>& cancelled) {
  if (std::max({product.rows(), product.depth(), product.cols(), product.batch()}) <= largest_extent) {
    const Plan plan = plan_for(product, scope.limits());
    if (plan.microseconds <= most_microseconds) {
      const std::size_t bytes = workspace_bytes(product, plan);
      if (bytes == 0) return launch(scope, product, plan, nullptr);
      if (bytes <= most_bytes) {
        gpu::Scope piece(scope.device(), scope.stream());
        return launch(piece, product, plan, piece.allocate<std::byte>(bytes));
      }
    }
  }
  const auto [first, second] = halves(product);
  multiply_in_pieces(scope, first, most_bytes, cancelled);
  if (cancelled) {
    scope.wait();
    obey(cancelled);
  }
  multiply_in_pieces(scope, second, most_bytes, cancelled);
}

}  // namespace

void multiply_on_gpu(gpu::Scope& scope, const Product& product, const std::function<bool()>& cancelled) {
  const auto operand_bytes =
      sizeof(float) * static_cast<std::size_t>(count_values(product.a) + count_values(product.b));
  const std::size_t most_bytes =
      std::min(operand_bytes, gpu::Scope::kept_bytes - 3 * spare_bytes) + spare_bytes;
  multiply_in_pieces(scope, product, most_bytes, cancelled);
}

}  // namespace indwell::product
