#include "bridge.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/threads.hpp"

namespace indwell::python {
namespace {

/// This thread's, while it has left the GIL.
thread_local PyThreadState* state_left = nullptr;

void leave_gil() { state_left = PyEval_SaveThread(); }

void take_gil() {
  try {
    PyEval_RestoreThread(std::exchange(state_left, nullptr));
  } catch (...) {
    // Python is exiting, and is unwinding this thread, which a destructor cannot let pass. From 3.14 on,
    // Python itself makes the thread wait for the end.
    while (true) ::pause();
  }
}

/// The GIL again, for a moment inside a `GilReleased`.
class GilHeld {
 public:
  GilHeld() { take_gil(); }
  ~GilHeld() { leave_gil(); }
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
};

}  // namespace

GilReleased::GilReleased() { leave_gil(); }
GilReleased::~GilReleased() { take_gil(); }

Device device_of(int type, int index) {
  switch (type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return Device::cpu();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Device::cuda(index);
    default: throw InputError("the array is neither on the CPU nor on an NVIDIA GPU; move it to one of them");
  }
}

MatrixView view_of(const InputMatrix& array) {
  return {array.data(), array.shape_ptr()[0], array.shape_ptr()[1],
          device_of(array.device_type(), array.device_id())};
}

OutputMatrix release(Matrix matrix) {
  const auto [kept, owner] = hand_over(std::move(matrix));
  const Device device = kept->device();
  return {kept->data(),
          {static_cast<std::size_t>(kept->rows()), static_cast<std::size_t>(kept->cols())},
          owner,
          {},
          nb::dtype<float>(),
          dlpack_type(device),
          device.index};
}

void wait_for(MatrixView matrix, void* stream) {
  if (matrix.device.is_cuda() && matrix.size() > 0) {
    Matrix::copy_of({matrix.data, 1, 1, matrix.device}, Device::cpu(), stream);
  }
}

int default_threads() {
  // joblib sets this in its workers, so that a parallel search does not oversubscribe the cores.
  const char* text = std::getenv("OMP_NUM_THREADS");
  int limit = 0;
  if (text != nullptr) std::from_chars(text, text + std::strlen(text), limit);
  return limit > 1 ? std::min(limit, available_threads()) : std::max(limit, 0);
}

bool interrupted() {
  if (state_left == nullptr) return false;  // a helper thread
  const GilHeld held;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

void call_back(const std::function<void()>& code) {
  const GilHeld held;
  try {
    if (PyErr_Occurred() == nullptr) code();
  } catch (nb::python_error& error) {
    error.restore();
  }
}

RunOptions Run::options() const {
  RunOptions run{.device = device, .threads = threads, .stream = reinterpret_cast<void*>(stream)};
  run.cancelled = interrupted;
  if (progress.is_none()) return run;
  run.progress = [this](std::int64_t done, std::int64_t /*total*/, double loss) {
    call_back([&] { progress(done, loss); });
  };
  return run;
}

}  // namespace indwell::python
