// What all the bindings share: arrays in and out, and calls that leave the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "indwell/error.hpp"
#include "indwell/matrix.hpp"

namespace indwell::python {

namespace nb = nanobind;

using InputMatrix = nb::ndarray<const float, nb::ndim<2>, nb::c_contig>;
template <class T>
using InputVector = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
/// Has the buffer protocol on the host, and DLPack anywhere.
using OutputMatrix = nb::ndarray<nb::array_api, float, nb::ndim<2>>;

/// The device that DLPack's type and index stand for.
Device device_of(int type, int index);
inline int dlpack_type(Device device) {
  return device.is_cuda() ? nb::device::cuda::value : nb::device::cpu::value;
}

MatrixView view_of(const InputMatrix& array);
/// Hands `matrix` to Python without a copy.
OutputMatrix release(Matrix matrix);
/// Waits until the work on `stream` has filled `matrix`. JAX needs that, as it takes a result on its own
/// stream.
void wait_for(MatrixView matrix, void* stream);

/// The `RunOptions::threads` of a caller who names none.
int default_threads();

/// Gives `value` to Python: the capsule frees it, and the pointer lasts as long.
template <class T>
std::pair<T*, nb::capsule> hand_over(T value) {
  auto* kept = new T(std::move(value));
  return {kept, nb::capsule(kept, [](void* pointer) noexcept { delete static_cast<T*>(pointer); })};
}

template <class T>
nb::object move_to_numpy(std::vector<T> values) {
  values.reserve(1);  // NumPy refuses a null pointer
  const auto [kept, owner] = hand_over(std::move(values));
  return nb::ndarray<nb::numpy, T>(kept->data(), {kept->size()}, owner).cast();
}

/// Leaves the GIL for its lifetime. Unlike nanobind's guard, it does not abort the process if Python exits
/// meanwhile, as it may while a daemon thread is in a call.
class GilReleased {
 public:
  GilReleased();
  ~GilReleased();
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
};

/// Runs Python's signal handlers, and says whether an exception is pending on this thread. It is for a job
/// that `without_gil` runs, and takes the GIL.
bool interrupted();

/// Runs Python code for such a job, on its thread. An exception stays pending, which cancels the job.
void call_back(const std::function<void()>& code);

/// Calls `job()` without the GIL. An exception that became pending meanwhile is raised in place of its
/// result.
template <class Job>
auto without_gil(Job job) {
  try {
    auto result = [&] {
      const GilReleased released;
      return job();
    }();
    if (PyErr_Occurred() == nullptr) return result;
  } catch (const Error&) {
    if (PyErr_Occurred() == nullptr) throw;
  }
  throw nb::python_error();
}

/// Where a call runs, and who hears of its progress.
struct Run {
  Device device;
  int threads = 0;
  std::uintptr_t stream = 0;
  nb::object progress;

  /// Calls `job(RunOptions)` without the GIL. An exception from a signal handler or from `progress` stays
  /// pending on this thread, cancels the job, and is raised here.
  template <class Job>
  auto operator()(Job job) const {
    return without_gil([&job, run = options()] { return job(run); });
  }

 private:
  [[nodiscard]] RunOptions options() const;
};

void bind_network(nb::module_& module);
void bind_model(nb::module_& module);
void bind_matmul(nb::module_& module);
void bind_stencil(nb::module_& module);
void bind_language_model(nb::module_& module);

}  // namespace indwell::python
