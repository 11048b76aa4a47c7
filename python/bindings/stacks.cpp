#include "stacks.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>

#include "core/cancel.hpp"

namespace indwell::python {
namespace {

using Axes = std::span<const Axis>;
using Clock = std::chrono::steady_clock;

constexpr auto poll_period = std::chrono::milliseconds(100);

std::string shape_text(std::span<const std::int64_t> extents) {
  return fmt::format("({}{})", fmt::join(extents, ", "), extents.size() == 1 ? "," : "");
}

std::string shape_text(const Borrowed& array) {
  std::vector<std::int64_t> extents;
  for (const Axis axis : array.axes()) extents.push_back(axis.extent);
  return shape_text(extents);
}

/// An array as a stack of matrices.
struct Stack {
  /// A vector lacks one of a matrix's axes, and so does its product.
  Stack(const Borrowed& array, bool has_rows, bool has_cols) : batch(array.axes()) {
    const auto take_last = [&] {
      const Axis last = batch.back();
      batch = batch.first(batch.size() - 1);
      return last;
    };
    const Axis cols = has_cols ? take_last() : Axis{1, 1};
    const Axis rows = has_rows ? take_last() : Axis{1, cols.extent};
    matrix = {array.data(), rows.extent, cols.extent, rows.stride, cols.stride, 1, 0, array.device()};
  }

  /// Batch axes line up at their ends. One that is missing, or of extent 1, repeats.
  [[nodiscard]] Axis batch_axis(std::size_t from_end) const {
    const Axis axis = from_end < batch.size() ? batch[batch.size() - 1 - from_end] : Axis{1, 0};
    return axis.extent == 1 ? Axis{1, 0} : axis;
  }

  Axes batch;
  Strided<float> matrix;
};

bool holds_matrices(const Borrowed& array) { return array.axes().size() > 1; }

}  // namespace

ProductShape::ProductShape(const Borrowed& a, const Borrowed& b) {
  const auto misfit = [&](std::string_view reason) {
    return InputError(
        fmt::format("cannot multiply shapes {} and {}: {}", shape_text(a), shape_text(b), reason));
  };
  if (a.axes().empty() || b.axes().empty()) throw misfit("a scalar has no axes; pass it as alpha");
  const Stack left(a, holds_matrices(a), true);
  const Stack right(b, true, holds_matrices(b));
  if (left.matrix.cols != right.matrix.rows) {
    throw misfit(fmt::format("a has {} columns and b has {} rows, which must be equal", left.matrix.cols,
                             right.matrix.rows));
  }
  for (std::size_t from_end = std::max(left.batch.size(), right.batch.size()); from_end-- > 0;) {
    const std::int64_t in_a = left.batch_axis(from_end).extent;
    const std::int64_t in_b = right.batch_axis(from_end).extent;
    if (in_a != in_b && in_a != 1 && in_b != 1) {
      throw misfit(fmt::format("batch extents {} and {} must be equal, or one of them 1", in_a, in_b));
    }
    extents_[rank_++] = in_a == 1 ? in_b : in_a;
  }
  if (holds_matrices(a)) extents_[rank_++] = left.matrix.rows;
  if (holds_matrices(b)) extents_[rank_++] = right.matrix.cols;
}

void ProductShape::check_fits(const Borrowed& out) const {
  if (!std::ranges::equal(out.axes(), extents(), {}, &Axis::extent)) {
    throw InputError(fmt::format("out has shape {}, but must have the product's, {}", shape_text(out),
                                 shape_text(extents())));
  }
  const auto repeats = [](Axis axis) { return axis.extent > 1 && axis.stride == 0; };
  if (!out.empty() && std::ranges::any_of(out.axes(), repeats)) {
    throw InputError("out is a broadcast view, whose values overlap; pass a copy of it");
  }
}

Batches::Batches(const Borrowed& a, const Borrowed& b, const Borrowed& out) {
  const Stack left(a, holds_matrices(a), true);
  const Stack right(b, true, holds_matrices(b));
  const Stack result(out, holds_matrices(a), holds_matrices(b));

  BatchAxis longest;
  BatchAxis merged;
  const auto settle = [&] {
    if (merged.extent > longest.extent) std::swap(merged, longest);
    if (merged.extent > 1) outer_.push_back(merged);
  };
  const std::size_t batch_rank = out.empty() ? 0 : result.batch.size();
  for (std::size_t from_end = 0; from_end < batch_rank; ++from_end) {
    const auto [extent, c_stride] = result.batch_axis(from_end);
    if (extent == 1) continue;
    const BatchAxis next{extent, left.batch_axis(from_end).stride, right.batch_axis(from_end).stride,
                         c_stride};
    if (next.a_stride == merged.a_stride * merged.extent &&
        next.b_stride == merged.b_stride * merged.extent &&
        next.c_stride == merged.c_stride * merged.extent) {
      merged.extent *= extent;
    } else {
      settle();
      merged = next;
    }
  }
  settle();

  const auto batched = [&](Strided<float> matrix, std::int64_t stride) {
    matrix.batch = stride == 0 ? 1 : longest.extent;
    matrix.batch_stride = stride;
    return matrix;
  };
  a_ = batched(left.matrix, longest.a_stride);
  b_ = batched(right.matrix, longest.b_stride);
  c_ = batched(result.matrix, longest.c_stride);
  if (out.empty()) a_.batch = b_.batch = c_.batch = 0;
}

void Batches::multiply(const MatmulOptions& options, const RunOptions& run, bool may_wait) const {
  // With no `cancelled`, the library never waits for a GPU that holds all three.
  const bool only_queues = !may_wait && c_.device.is_cuda() && a_.device == c_.device &&
                           b_.device == c_.device && run.device.kind != Device::Kind::cpu;
  const RunOptions queueing{.device = run.device, .stream = run.stream};
  const RunOptions& how = only_queues ? queueing : run;
  if (!several()) {
    matmul(a_, b_, c_, options, how);
    return;
  }

  std::int64_t count = 1;
  for (const BatchAxis& axis : outer_) count *= axis.extent;
  auto next_poll = Clock::now() + poll_period;
  for (std::int64_t index = 0; index < count; ++index) {
    auto [a, b, c] = std::tuple(a_, b_, c_);
    for (std::int64_t rest = index; const BatchAxis& axis : outer_) {
      const std::int64_t position = rest % axis.extent;
      rest /= axis.extent;
      a.data += position * axis.a_stride;
      b.data += position * axis.b_stride;
      c.data += position * axis.c_stride;
    }
    matmul(a, b, c, options, how);
    if (Clock::now() < next_poll) continue;
    obey(run.cancelled);
    next_poll = Clock::now() + poll_period;
  }
}

}  // namespace indwell::python
