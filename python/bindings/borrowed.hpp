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

  /// Whether the array could be read, and holds aligned float32 values. If not, the rest means nothing.
  [[nodiscard]] bool usable() const { return usable_; }
  [[nodiscard]] bool writable() const { return buffer_.readonly == 0; }
  [[nodiscard]] float* data() const { return data_; }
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
  [[nodiscard]] std::pair<const float*, const float*> bounds() const;

  float* data_ = nullptr;
  Device device_ = Device::cpu();
  std::size_t rank_ = 0;
  std::array<Axis, most_axes> axes_;
  Py_buffer buffer_{};
  const ExchangeTable* exchange_ = nullptr;
  bool usable_ = false;
};

}  // namespace indwell::python
