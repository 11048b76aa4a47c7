// Brings a product's operands to the device that does the work, and its result back.
#include <optional>

#include "core/cuda/strided_copy.hpp"
#include "matmul/layout.hpp"
#include "matmul/staging.hpp"

namespace indwell::product {
namespace {

bool has_gaps(const Strided<const float>& x) { return Span(axes(x)).size > count_values(x); }

/// Temporary arrays on one device, and copies within it. It waits for a GPU only when asked to.
class Store {
 public:
  Store(Device device, void* stream) : device_(device.is_cuda() ? device : Device::cpu()) {
    if (device.is_cuda()) scope_.emplace(device, stream);
  }

  [[nodiscard]] Device device() const { return device_; }
  /// Null on the host.
  gpu::Scope* scope() { return scope_ ? &*scope_ : nullptr; }

  /// Room for the values of `x`: with its strides, unless they leave gaps.
  Strided<float> room_for(const Strided<const float>& x) {
    if (has_gaps(x)) return without_gaps(x, allocate(count_values(x)), device_);
    const Span span(axes(x));
    return {allocate(span.size) - span.first,
            x.rows,
            x.cols,
            x.row_stride,
            x.col_stride,
            x.batch,
            x.batch_stride,
            device_};
  }

  void copy(const Strided<const float>& from, const Strided<float>& to) {
    const Copy copy(from, to);
    if (!scope_) return copy_on_cpu(copy);
    gpu::copy_strided(*scope_, copy.from.data, axes(copy.from), copy.to.data, axes(copy.to));
  }

  Strided<float> copy_of(const Strided<const float>& x) {
    const Strided<float> room = room_for(x);
    if (has_gaps(x)) {
      copy(x, room);
    } else {
      copy_span(x, room);
    }
    return room;
  }

  /// Between any two devices, for operands of the same strides. This store must be on a GPU.
  void copy_span(const Strided<const float>& from, const Strided<float>& to) {
    const Span span(axes(from));
    scope()->copy(from.data + span.first, to.data + span.first, static_cast<std::size_t>(span.size));
  }

  void wait() {
    if (scope_) scope_->wait();
  }

 private:
  float* allocate(std::int64_t count) {
    return scope_ ? scope_->allocate<float>(static_cast<std::size_t>(count))
                  : on_host_.emplace_back(count, 1).data();
  }

  Device device_;
  std::optional<gpu::Scope> scope_;
  std::vector<Matrix> on_host_;
};

/// Moves operands between the working device and their own. Only whole spans cross, so gaps are closed and
/// opened in the operand's own memory.
class Ferry {
 public:
  /// `stream` belongs to `owner`, and any other GPU uses its default stream.
  Ferry(Store& worker, Device owner, void* stream) : worker_(worker), owner_(owner), stream_(stream) {}

  Strided<float> fetch(const Strided<const float>& x) {
    const Strided<float> room = worker_.room_for(x);
    worker_.wait();
    Store home = store_of(x);
    if (has_gaps(x)) {
      carry(home, home.copy_of(x), room);
    } else {
      carry(home, x, room);
    }
    return room;
  }

  /// `result` is the worker's `room_for(c)`.
  void deliver(const Strided<const float>& result, const Strided<float>& c) {
    worker_.wait();
    Store home = store_of(c);
    const Strided<float> landing = has_gaps(c) ? home.room_for(c) : c;
    carry(home, result, landing);
    if (has_gaps(c)) home.copy(landing, c);
    home.wait();
  }

 private:
  Store store_of(const Strided<const float>& x) { return {x.device, x.device == owner_ ? stream_ : nullptr}; }

  void carry(Store& home, const Strided<const float>& from, const Strided<float>& to) {
    Store& carrier = home.device().is_cuda() ? home : worker_;
    carrier.copy_span(from, to);
    carrier.wait();
  }

  Store& worker_;
  Device owner_;
  void* stream_;
};

}  // namespace

void multiply_staged(const Product& product, Device worker, const RunOptions& run) {
  const Device owner = worker.is_cuda() ? worker : home_of(product);
  Store store(worker, run.stream);
  Ferry ferry(store, owner, run.stream);
  const bool c_is_away = !same_memory(product.c.device, worker);

  Product here = product;
  for (Strided<const float>* input : {&here.a, &here.b}) {
    if (empty(*input)) {
      input->device = worker;
    } else if (!same_memory(input->device, worker)) {
      *input = ferry.fetch(*input);
    } else if (worker.is_cuda() && may_overlap(*input, product.c)) {
      *input = store.copy_of(*input);
    }
  }
  if (c_is_away) here.c = product.options.beta == 0 ? store.room_for(product.c) : ferry.fetch(product.c);

  if (worker.is_cuda()) {
    multiply_on_gpu(*store.scope(), folded(here), run.cancelled);
  } else {
    multiply_on_host(here, run);
  }
  if (c_is_away) ferry.deliver(here.c, product.c);
}

void wait_for(Device gpu, void* stream) { gpu::Scope(gpu, stream).wait(); }

}  // namespace indwell::product
