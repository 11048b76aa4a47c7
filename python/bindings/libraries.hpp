// What a quick call needs of NumPy and PyTorch beyond their arrays' memory. _arrays.py has the general rules.
#pragma once

#include <span>

#include "bridge.hpp"

namespace indwell::python {

using Extents = std::span<const std::int64_t>;

inline nb::tuple tuple_of(Extents extents) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(extents)));
  for (Py_ssize_t axis = 0; const std::int64_t extent : extents) {
    PyTuple_SetItem(tuple.ptr(), axis++, PyLong_FromLongLong(extent));
  }
  return tuple;
}

/// Makes `*kept` on first use, for good. A static's initialiser would hold its lock while Python code lets go
/// of the GIL, which can deadlock.
template <class Library>
const Library& look_up_once(const char* name) {
  static const Library* kept = nullptr;
  if (kept == nullptr) kept = new Library(nb::module_::import_(name));
  return *kept;
}

class NumPy {
 public:
  explicit NumPy(nb::handle numpy) : ndarray_(numpy.attr("ndarray")), empty_(numpy.attr("empty")) {}

  static const NumPy& get() { return look_up_once<NumPy>("numpy"); }

  /// A subclass may have a mask.
  [[nodiscard]] bool is_plain(nb::handle array) const { return array.type().is(ndarray_); }
  [[nodiscard]] nb::object empty(nb::handle like, Extents extents) const {
    return empty_(tuple_of(extents), like.attr("dtype"));
  }
  static void mark_written(nb::handle /*array*/) {}
  /// NumPy's own product of two vectors is a scalar.
  static nb::object as_result(nb::object array, Extents extents) {
    return extents.empty() ? nb::object(array[nb::tuple()]) : std::move(array);
  }

 private:
  nb::object ndarray_, empty_;
};

class PyTorch {
 public:
  explicit PyTorch(nb::handle torch)
      : tensor_(torch.attr("Tensor")),
        is_grad_enabled_(torch.attr("is_grad_enabled")),
        is_tracing_(nb::getattr(nb::getattr(torch, "jit", nb::none()), "is_tracing", nb::none())),
        forward_ad_(torch.attr("autograd").attr("forward_ad")),
        increment_version_(torch.attr("autograd").attr("graph").attr("increment_version")) {}

  static const PyTorch& get() { return look_up_once<PyTorch>("torch"); }
  /// Tells, without importing PyTorch, whether `array` could be a tensor of a version that is quick to read.
  static bool may_own(nb::handle array) {
    return nb::hasattr(array.type(), "__dlpack_c_exchange_api__") &&
           !nb::borrow<nb::dict>(PyImport_GetModuleDict()).get("torch", nb::none()).is_none();
  }

  /// Whether a trace or forward differentiation is under way, which would miss our work. PyTorch is retiring
  /// its traces.
  [[nodiscard]] bool is_recording() const {
    return (!is_tracing_.is_none() && nb::cast<bool>(is_tracing_())) ||
           nb::cast<int>(nb::getattr(forward_ad_, "_current_level", nb::int_(0))) >= 0;
  }

  /// Whether it is a tensor with no gradient to lose, and no sign kept in a flag.
  [[nodiscard]] bool is_plain(nb::handle array) const {
    return nb::isinstance(array, tensor_) && !nb::cast<bool>(array.attr("is_neg")()) &&
           (!nb::cast<bool>(array.attr("requires_grad")) || !nb::cast<bool>(is_grad_enabled_()));
  }

  /// The exchange table's allocator is no use: its tensors cannot be resized, and ignore `record_stream`.
  static nb::object empty(nb::handle like, Extents extents) {
    const nb::tuple shape = tuple_of(extents);
    if (extents.empty()) return like.attr("new_empty")(shape);
    // PyTorch reads separate extents 0.6 us sooner than a tuple.
    nb::object tensor = nb::steal(PyObject_CallObject(like.attr("new_empty").ptr(), shape.ptr()));
    if (!tensor.is_valid()) throw nb::python_error();
    return tensor;
  }

  void mark_written(nb::handle array) const { increment_version_(array); }
  static nb::object as_result(nb::object array, Extents /*extents*/) { return array; }

 private:
  nb::object tensor_, is_grad_enabled_, is_tracing_, forward_ad_, increment_version_;
};

}  // namespace indwell::python
