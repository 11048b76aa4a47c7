#include <fmt/format.h>

#include <cmath>

#include "libraries.hpp"
#include "stacks.hpp"

namespace indwell::python {
namespace {

using namespace nb::literals;

InputError bad_parameter(const char* name, const char* wording, nb::handle value) {
  return InputError{
      fmt::format("The '{}' parameter must be {}; got {}.", name, wording, nb::repr(value).c_str())};
}

/// A complex number or a tensor would convert too, and lose its imaginary part or its gradient.
bool is_real(nb::handle number) {
  return PyFloat_Check(number.ptr()) || PyLong_Check(number.ptr()) ||
         nb::isinstance(number, nb::module_::import_("numbers").attr("Real"));
}

float factor(const char* name, nb::handle number) {
  double value = 0;
  if (is_real(number) && nb::try_cast(number, value) &&
      std::isinf(static_cast<float>(value)) == std::isinf(value)) {
    return static_cast<float>(value);
  }
  throw bad_parameter(name, "a real number within float32's range", number);
}

Precision precision_of(nb::handle name) {
  const std::string_view text = nb::isinstance<nb::str>(name) ? nb::borrow<nb::str>(name).c_str() : "";
  if (text == "float32") return Precision::float32;
  if (text == "tf32") return Precision::tf32;
  if (text == "bfloat16") return Precision::bfloat16;
  throw bad_parameter("precision", "one of 'float32', 'tf32', 'bfloat16'", name);
}

int threads_of(nb::handle count) {
  if (count.is_none()) return default_threads();
  int threads = 0;
  if (nb::try_cast(count, threads) && threads > 0) return threads;
  throw bad_parameter("threads", "a positive 32-bit integer", count);
}

/// The tuple (alpha, beta, precision, device, threads), read.
struct Settings {
  explicit Settings(const nb::tuple& given)
      : options{factor("alpha", given[0]), factor("beta", given[1]), precision_of(given[2])},
        device(Device::parse(nb::str(nb::handle(given[3])).c_str())),
        threads(threads_of(given[4])) {}

  MatmulOptions options;
  Device device;
  int threads;
};

/// Gives false, with nothing written, if one batch could overwrite what a later one reads.
bool multiply(const Borrowed& a, const Borrowed& b, const Borrowed& out, const Settings& settings,
              std::uintptr_t stream, bool may_wait = false) {
  // The stream is that of the arrays' GPU, and means nothing on another.
  if (settings.device.is_cuda() && out.device().is_cuda() && settings.device != out.device()) {
    throw InputError(fmt::format("the arrays are on {} but device is {}; move them, or leave device at auto",
                                 out.device().name(), settings.device.name()));
  }
  const Batches batches(a, b, out);
  if (batches.several() && (out.may_overlap(a) || out.may_overlap(b))) return false;
  return Run{settings.device, settings.threads, stream, nb::none()}([&](const RunOptions& run) {
    batches.multiply(settings.options, run, may_wait);
    return true;
  });
}

template <class Library>
nb::object quick_matmul_in(const Library& library, nb::handle a, nb::handle b, nb::handle out,
                           const Settings& settings) {
  if (!library.is_plain(a) || !library.is_plain(b) || !(out.is_none() || library.is_plain(out)))
    return nb::none();
  const Borrowed left(a);
  const Borrowed right(b);
  if (!left.holds<float>() || !right.holds<float>() || left.device() != right.device()) return nb::none();
  const ProductShape shape(left, right);
  nb::object product = out.is_none() ? library.empty(a, shape.extents()) : nb::borrow(out);
  const Borrowed result(product);
  if (!result.holds<float>() || !result.writable() || result.device() != left.device()) return nb::none();
  shape.check_fits(result);
  const auto stream = reinterpret_cast<std::uintptr_t>(left.current_stream());
  if (!multiply(left, right, result, settings, stream)) return nb::none();
  if (out.is_none()) return library.as_result(std::move(product), shape.extents());
  library.mark_written(out);
  return product;
}

/// The whole call, for float32 arrays of NumPy's or PyTorch's. Gives None if Python must prepare them first.
nb::object quick_matmul(nb::handle a, nb::handle b, nb::handle out, const nb::tuple& given) {
  const Settings settings(given);
  if (out.is_none() && settings.options.beta != 0) {
    throw InputError("beta scales the values in out; pass out, or leave beta at 0");
  }
  if (NumPy::get().is_plain(a)) return quick_matmul_in(NumPy::get(), a, b, out, settings);
  if (!PyTorch::may_own(a) || PyTorch::get().is_recording()) return nb::none();
  return quick_matmul_in(PyTorch::get(), a, b, out, settings);
}

void require_usable(const Borrowed& array) {
  if (!array.holds<float>()) {
    throw InputError("an array's values are not plainly in memory; pass a dense array of at most 64 axes");
  }
}

/// The inputs, once Python has prepared them.
struct Operands {
  Operands(nb::handle first, nb::handle second) : a(first), b(second) {
    require_usable(a);
    require_usable(b);
  }

  Borrowed a, b;
};

nb::tuple product_shape(nb::handle a, nb::handle b) {
  const Operands operands(a, b);
  return tuple_of(ProductShape(operands.a, operands.b).extents());
}

bool matmul_into(nb::handle a, nb::handle b, nb::handle out, const nb::tuple& given, std::uintptr_t stream) {
  const Operands operands(a, b);
  const Borrowed result(out);
  require_usable(result);
  ProductShape(operands.a, operands.b).check_fits(result);
  return multiply(operands.a, operands.b, result, Settings(given), stream);
}

/// The product in memory of our own, finished, for a library that has no arrays to write to.
nb::object finished_matmul(nb::handle a, nb::handle b, const nb::tuple& given) {
  const Operands operands(a, b);
  const ProductShape shape(operands.a, operands.b);
  const Device device = operands.a.device().is_cuda() ? operands.a.device() : operands.b.device();
  nb::object product = empty_array(shape.extents(), nb::dtype<float>(), device);
  const nb::object capsule = product.attr("__dlpack__")();
  const Borrowed result(capsule);
  multiply(operands.a, operands.b, result, Settings(given), 0, /*may_wait=*/true);
  wait_for(result);
  return product;
}

}  // namespace

void bind_matmul(nb::module_& module) {
  module.def("quick_matmul", quick_matmul, "a"_a.none(), "b"_a.none(), "out"_a.none(), "settings"_a);
  module.def("product_shape", product_shape);
  module.def("matmul_into", matmul_into);
  module.def("finished_matmul", finished_matmul);
}

}  // namespace indwell::python
