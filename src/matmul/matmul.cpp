// Checks a product's arguments, and picks its device.
#include "indwell/matmul.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "matmul/layout.hpp"
#include "matmul/staging.hpp"

namespace indwell {
namespace product {
namespace {

using Operand = Strided<const float>;

void check_extents(const Operand& x, const char* name) {
  if (x.rows < 0 || x.cols < 0 || x.batch < 0) {
    throw InputError(
        fmt::format("{} has {} rows, {} columns and a batch of {}; none of these may be negative", name,
                    x.rows, x.cols, x.batch));
  }
  if (!could_fit_in_memory(axes(x), sizeof(float))) {
    throw InputError(
        fmt::format("{} ({} x {}, in a batch of {}) is larger than any memory; check its shape and strides",
                    name, x.rows, x.cols, x.batch));
  }
}

void check_factors(const Operand& a, const Operand& b) {
  check_extents(a, "a");
  check_extents(b, "b");
  if (a.cols != b.rows) {
    throw InputError(fmt::format(
        "cannot multiply {} x {} by {} x {}; the first needs as many columns as the second has rows", a.rows,
        a.cols, b.rows, b.cols));
  }
}

void check_result(const Operand& a, const Operand& b, const Operand& c) {
  check_extents(c, "c");
  if (c.rows != a.rows || c.cols != b.cols) {
    throw InputError(
        fmt::format("the product is {} x {}, but its output is {} x {}; give the output the product's shape",
                    a.rows, b.cols, c.rows, c.cols));
  }
  if ((a.batch != 1 && a.batch != c.batch) || (b.batch != 1 && b.batch != c.batch)) {
    throw InputError(
        fmt::format("batches of {} and {} matrices do not make one of {}; give each input 1 matrix, or as "
                    "many as the output",
                    a.batch, b.batch, c.batch));
  }
  if (!empty(c) && overlaps_itself(axes(c))) {
    throw InputError(
        "the output's strides make it overlap or interleave with itself; use a dense array, or a slice of "
        "one");
  }
}

void check_data(const Operand& x, const char* name) {
  if (x.data == nullptr && !empty(x)) {
    throw InputError(
        fmt::format("{} is {} x {}, but its data is null; point it at the values", name, x.rows, x.cols));
  }
}

Product checked(Operand a, Operand b, const Strided<float>& c, MatmulOptions options) {
  check_factors(a, b);
  check_result(a, b, c);
  if (options.alpha == 0 || a.cols == 0) {
    options.alpha = 0;
    a.cols = b.rows = 0;
  }
  for (Operand* input : {&a, &b}) {
    if (input->batch == 1) input->batch_stride = 0;
    input->batch = c.batch;
  }
  check_data(a, "a");
  check_data(b, "b");
  check_data(c, "c");
  return {a, b, c, options};
}

Device choose_worker(const Product& product, const RunOptions& run) {
  constexpr double cpu_rate = 40e9;         // multiply-adds a second, on one thread
  constexpr double cpu_value_rate = 2.5e9;  // values a second, from memory
  constexpr double gpu_rate = 50e12;
  constexpr double gpu_call_seconds = 60e-6;

  const Device home = home_of(product);
  if (home.is_cuda() || run.device.kind != Device::Kind::automatic) {
    return choose_device(run.device, {.device = home}, {});
  }
  const double work = product.multiply_adds();
  if (work / cpu_rate < gpu_call_seconds) return Device::cpu();
  static const int cores = available_threads();
  const std::int64_t moved = count_values(product.a) + count_values(product.b) +
                             count_values(product.c) * (product.options.beta == 0 ? 1 : 2);
  const double one_thread = std::max(work / cpu_rate, static_cast<double>(moved) / cpu_value_rate);
  return choose_device(run.device, {.rows = moved, .cols = 1},
                       {.cpu_seconds = one_thread / (run.threads > 0 ? run.threads : cores),
                        .gpu_seconds = gpu_call_seconds + work / gpu_rate});
}

}  // namespace

void multiply_on_host(const Product& product, const RunOptions& run) {
  for (const auto input : {&Product::a, &Product::b}) {
    if (!may_overlap(product.*input, product.c)) continue;
    Matrix memory(count_values(product.*input), 1);
    const Strided<float> copy = without_gaps(product.*input, memory.data(), Device::cpu());
    copy_on_cpu({product.*input, copy});
    Product apart = product;
    apart.*input = copy;
    return multiply_on_host(apart, run);
  }
  if (product.batch() == 1) return multiply_on_cpu(product, run);
  multiply_on_cpu(folded(product), run);
}

}  // namespace product

Device matmul(Strided<const float> a, Strided<const float> b, Strided<float> c, const MatmulOptions& options,
              const RunOptions& run) {
  const product::Product product = product::checked(a, b, c, options);
  const Device worker = product::choose_worker(product, run);
  for (const Device device : {a.device, b.device, c.device}) {
    if (device.is_cuda() && device != worker)
      choose_device(device, {}, {});  // Refuses one that is not there.
  }
  if (product::empty(c)) return worker;
  if (!worker.is_cuda() && !home_of(product).is_cuda()) {
    multiply_on_host(product, run);
  } else if constexpr (gpu::built) {
    multiply_staged(product, worker, run);
  }
  return worker;
}

Matrix matmul(MatrixView a, MatrixView b, Precision precision, const RunOptions& run) {
  const auto dense = [](MatrixView x) {  // With no stride that could overflow before it is checked.
    return Strided<const float>{x.data, x.rows, x.cols, x.cols, 1, 1, 0, x.device};
  };
  product::check_factors(dense(a), dense(b));
  Matrix c(a.rows, b.cols, a.device.is_cuda() ? a.device : b.device);
  [[maybe_unused]] const Device worker =
      matmul(dense(a), dense(b), strided(c), {.precision = precision}, run);
  if constexpr (gpu::built) {
    if (worker.is_cuda() && worker == c.device()) product::wait_for(worker, run.stream);
  }
  return c;
}

}  // namespace indwell
