#pragma once

#include <array>
#include <span>

#include "bridge.hpp"

namespace indwell::python {

/// NumPy's limit.
inline constexpr int most_axes = 64;

/// The stride counts values.
struct Axis {
  std::int64_t extent, stride;
};

struct ExchangeTable;

/// The memory of a Python array of any rank and strides. The array must outlive this.
class Borrowed {
 public:
  /// Takes an object with the buffer protocol, one with DLPack's C exchange table, or a DLPack capsule.
  /// The first two cost no Python call.
  explicit Borrowed(nb::handle array);
  ~Borrowed();
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  /// Whether the array could be read, and holds aligned values of this type, `float` or `double`. If it holds
  /// neither, the rest means nothing.
  template <class Value>
  [[nodiscard]] bool holds() const {
    return usable_ && value_bytes_ == sizeof(Value);
  }
  [[nodiscard]] bool writable() const { return buffer_.readonly == 0; }
  template <class Value = float>
  [[nodiscard]] Value* data() const {
    return reinterpret_cast<Value*>(data_);
  }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] std::span<const Axis> axes() const { return {axes_.data(), rank_}; }
  [[nodiscard]] bool empty() const;
  /// Whether the stretches of memory that the two arrays span meet.
  [[nodiscard]] bool may_overlap(const Borrowed& other) const;
  /// The stream that the array's library now queues work on, if it came through an exchange table.
  [[nodiscard]] void* current_stream() const;

 private:
  bool read_buffer(nb::handle array);
  bool read_exchanged(nb::handle array);
  bool read_capsule(nb::handle capsule);
  bool read_tensor(const nb::dlpack::dltensor& tensor);
  /// The first and last addresses.
  [[nodiscard]] std::pair<const std::byte*, const std::byte*> bounds() const;

  std::byte* data_ = nullptr;
  std::int64_t value_bytes_ = sizeof(float);
  Device device_ = Device::cpu();
  std::size_t rank_ = 0;
  std::array<Axis, most_axes> axes_;
  Py_buffer buffer_{};
  const ExchangeTable* exchange_ = nullptr;
  bool usable_ = false;
};

/// Uninitialised dense memory of our own, for a library that has no arrays to write to.
nb::object empty_array(std::span<const std::int64_t> extents, nb::dlpack::dtype type, Device device);
/// Waits until the work on the default stream has filled `array`.
void wait_for(const Borrowed& array);

}  // namespace indwell::python
