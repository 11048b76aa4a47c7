// Turns a product and its plan into kernels and their workspace.
#include <cstdlib>

#include "matmul/cuda/kernels.hpp"
#include "matmul/cuda/plan.hpp"

namespace indwell::product {
namespace {

/// All that a plan's kernels are given.
struct Arrangement {
  /// Without a workspace, it only counts the bytes.
  Arrangement(const Product& given, const Plan& plan, std::byte* workspace, const Finish& finish)
      : workspace_(workspace) {
    const Product product = plan.transposed ? given.transposed() : given;
    result = {.data = product.c.data,
              .row_stride = product.c.row_stride,
              .col_stride = product.c.col_stride,
              .batch_stride = product.c.batch_stride,
              .rows = static_cast<int>(product.rows()),
              .cols = static_cast<int>(product.cols()),
              .row_major = is_row_major(product.c),
              .alpha = product.options.alpha,
              .beta = product.options.beta,
              .finish = finish,
              .transposed = plan.transposed};
    Work& work = job.work;
    work = {.a = rows_of(product.a),
            .b = rows_of(product.b.transposed()),
            .c = result,
            .depth = static_cast<int>(product.depth()),
            .batch = static_cast<int>(product.batch()),
            .splits = plan.splits(product.depth()),
            .split_depth = plan.split_depth};
    const std::int64_t matrices = product.batch() * work.splits;
    if (work.splits > 1) work.c = dense(matrices);
    if (!plan.packs()) return;

    job.least_terms = plan.care.least_terms;
    // Four steps in one accumulator lose 19 parts in 10^8 of a positive sum, and 10 of a mixed one.
    if (plan.kernel == Plan::Kernel::hopper && plan.tile == 128) job.lift = 7.5e-8F;
    job.a = packed(work.a, PackedWork::tile_rows, plan.precision);
    job.b = packed(work.b, plan.tile, plan.precision);
    (plan.transposed ? job.b : job.a).notes_lost_bits = plan.care.lost_bits_of_a;
    (plan.transposed ? job.a : job.b).notes_lost_bits = plan.care.lost_bits_of_b;
    job.doubts.words = take<std::uint64_t>(matrices * ceil_div(result.rows, Doubts::side) *
                                           ceil_div(result.cols, Doubts::side));
  }

  PackedWork job;
  Output result;
  std::size_t bytes = 0;

 private:
  template <class T>
  T* take(std::int64_t count) {
    std::byte* start = workspace_ == nullptr ? nullptr : workspace_ + bytes;
    bytes += round_up<std::size_t>(static_cast<std::size_t>(count) * sizeof(T), 256);
    return reinterpret_cast<T*>(start);
  }

  Output dense(std::int64_t matrices) {
    const std::int64_t size = std::int64_t{result.rows} * result.cols;
    return {.data = take<float>(matrices * size),
            .row_stride = result.row_major ? result.cols : 1,
            .col_stride = result.row_major ? 1 : result.rows,
            .batch_stride = size,
            .rows = result.rows,
            .cols = result.cols,
            .row_major = result.row_major};
  }

  Packed packed(const Lines& lines, int tile, Precision precision) {
    Packed operand{.lines = round_up(lines.count, tile),
                   .runs = ceil_div(job.work.depth, Packed::run),
                   .matrices = lines.batch_stride == 0 ? 1 : job.work.batch};
    const std::int64_t size = std::int64_t{operand.matrices} * operand.runs * operand.lines;
    operand.parts = take<std::byte>(size * planes_of(precision) * Packed::run_bytes);
    operand.scales = take<float>(2 * size);
    return operand;
  }

  std::byte* workspace_;
};

}  // namespace

std::size_t workspace_bytes(const Product& product, const Plan& plan) {
  return Arrangement(product, plan, nullptr, {}).bytes;
}

void launch(const gpu::Scope& scope, const Product& product, const Plan& plan, std::byte* workspace,
            const Finish& finish) {
  const Arrangement arranged(product, plan, workspace, finish);
  const PackedWork& job = arranged.job;
  if (plan.packs()) launch_packing(scope, job, plan.precision);
  switch (plan.kernel) {
    case Plan::Kernel::untiled: launch_untiled(scope, job.work); break;
    case Plan::Kernel::direct: launch_direct(scope, job.work, plan.tile); break;
    case Plan::Kernel::hopper: launch_on_hopper(scope, job, plan.precision, plan.tile); break;
    case Plan::Kernel::portable: launch_portably(scope, job, plan.precision); break;
  }
  if (job.work.splits > 1) launch_adding(scope, job.work, arranged.result);
}

}  // namespace indwell::product
