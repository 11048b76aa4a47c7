#include "borrowed.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string_view>
#include <vector>

namespace indwell::python {

/// The layout of DLPack 1's `DLPackExchangeAPI`. Its functions give 0, or else set a Python exception.
struct ExchangeTable {
  std::uint32_t major_version, minor_version;
  const void* older_table;
  void (*unused[3])();
  int (*describe)(void* array, nb::dlpack::dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void** stream);
};

namespace {

/// Drops the exception of a failed call, as the caller has a slower way that explains the failure.
bool give_up() {
  PyErr_Clear();
  return false;
}

}  // namespace

Borrowed::Borrowed(nb::handle array) {
  const bool read = PyObject_CheckBuffer(array.ptr())   ? read_buffer(array)
                    : PyCapsule_CheckExact(array.ptr()) ? read_capsule(array)
                                                        : read_exchanged(array);
  // A tensor that only stands for values, as under tracing, has no address.
  const bool aligned = data_ != nullptr && reinterpret_cast<std::uintptr_t>(data_) % value_bytes_ == 0;
  usable_ = read && (aligned || empty());
}

Borrowed::~Borrowed() {
  if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
}

bool Borrowed::read_buffer(nb::handle array) {
  if (PyObject_GetBuffer(array.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) return give_up();
  const std::string_view format = buffer_.format;
  if ((format != "f" && format != "d") || buffer_.ndim > most_axes) return false;
  value_bytes_ = buffer_.itemsize;
  data_ = static_cast<std::byte*>(buffer_.buf);
  rank_ = buffer_.ndim;
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    if (buffer_.shape[axis] > 1 && buffer_.strides[axis] % value_bytes_ != 0 && buffer_.len > 0) return false;
    axes_[axis] = {buffer_.shape[axis], buffer_.strides[axis] / value_bytes_};
  }
  return true;
}

bool Borrowed::read_exchanged(nb::handle array) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::steal(PyObject_GetAttr(array.type().ptr(), name));
  if (!capsule.is_valid()) return give_up();
  exchange_ = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (exchange_ == nullptr || exchange_->major_version != 1 || exchange_->describe == nullptr)
    return give_up();
  nb::dlpack::dltensor tensor;
  return exchange_->describe(array.ptr(), &tensor) == 0 ? read_tensor(tensor) : give_up();
}

bool Borrowed::read_capsule(nb::handle capsule) {
  // The managed tensor starts with a plain one. Left unconsumed, it lasts as long as the capsule.
  const void* tensor = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
  return tensor != nullptr ? read_tensor(*static_cast<const nb::dlpack::dltensor*>(tensor)) : give_up();
}

bool Borrowed::read_tensor(const nb::dlpack::dltensor& tensor) {
  const bool is_float = tensor.dtype == nb::dtype<float>() || tensor.dtype == nb::dtype<double>();
  if (!is_float || tensor.ndim > most_axes) return false;
  value_bytes_ = tensor.dtype.bits / 8;
  device_ = device_of(tensor.device.device_type, tensor.device.device_id);
  data_ = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  rank_ = tensor.ndim;
  std::int64_t dense_stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    // CuPy 14 divides byte strides as unsigned numbers, which clears a negative one's top two or three bits.
    axes_[axis] = {tensor.shape[axis],
                   tensor.strides != nullptr ? tensor.strides[axis] << 3 >> 3 : dense_stride};
    dense_stride *= tensor.shape[axis];
  }
  return true;
}

bool Borrowed::empty() const {
  return std::ranges::any_of(axes(), [](Axis axis) { return axis.extent == 0; });
}

std::pair<const std::byte*, const std::byte*> Borrowed::bounds() const {
  const std::byte* first = data_;
  const std::byte* last = data_;
  for (const Axis axis : axes())
    (axis.stride < 0 ? first : last) += (axis.extent - 1) * axis.stride * value_bytes_;
  return {first, last};
}

bool Borrowed::may_overlap(const Borrowed& other) const {
  if (device_ != other.device_ || empty() || other.empty()) return false;
  const auto [first, last] = bounds();
  const auto [other_first, other_last] = other.bounds();
  return std::less_equal()(first, other_last) && std::less_equal()(other_first, last);
}

void* Borrowed::current_stream() const {
  void* stream = nullptr;
  if (exchange_ != nullptr && device_.is_cuda() &&
      exchange_->current_stream(nb::device::cuda::value, device_.index, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

nb::object empty_array(std::span<const std::int64_t> extents, nb::dlpack::dtype type, Device device) {
  const std::vector<std::size_t> shape(extents.begin(), extents.end());
  const double floats = std::accumulate(shape.begin(), shape.end(), type.bits / 32.0, std::multiplies());
  const auto [values, owner] =
      hand_over(Matrix(static_cast<std::int64_t>(std::min(floats, 0x1p62)), 1, device));
  return nb::ndarray<nb::array_api>(values->data(), shape.size(), shape.data(), owner, nullptr, type,
                                    dlpack_type(device), device.index)
      .cast();
}

void wait_for(const Borrowed& array) {
  const GilReleased released;
  wait_for({array.data(), array.empty() ? 0 : 1, 1, array.device()}, nullptr);
}

}  // namespace indwell::python
