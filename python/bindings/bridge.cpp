#include "bridge.hpp"

namespace indwell::python {

MatrixView view_of(const InputMatrix& array) {
  MatrixView view{array.data(), array.shape_ptr()[0], array.shape_ptr()[1]};
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: break;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: view.device = Device::cuda(array.device_id()); break;
    default: throw InputError("the array is neither on the CPU nor on an NVIDIA GPU; move it to one of them");
  }
  return view;
}

OutputMatrix release(Matrix matrix) {
  const auto [kept, owner] = hand_over(std::move(matrix));
  const Device device = kept->device();
  return {kept->data(),
          {static_cast<std::size_t>(kept->rows()), static_cast<std::size_t>(kept->cols())},
          owner,
          {},
          nb::dtype<float>(),
          device.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value,
          device.index};
}

RunOptions Run::options() const {
  RunOptions run{.device = device, .threads = threads, .stream = reinterpret_cast<void*>(stream)};
  run.cancelled = [] {
    const nb::gil_scoped_acquire held;
    return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  };
  if (progress.is_none()) return run;
  run.progress = [this](std::int64_t done, std::int64_t /*total*/, double loss) {
    const nb::gil_scoped_acquire held;
    try {
      if (PyErr_Occurred() == nullptr) progress(done, loss);
    } catch (nb::python_error& error) {
      error.restore();
    }
  };
  return run;
}

}  // namespace indwell::python
