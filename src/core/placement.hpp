#pragma once

#include <optional>

#include "indwell/matrix.hpp"

namespace indwell {

/// Between pageable host memory and a GPU, in either direction.
inline constexpr double upload_bytes_per_second = 8e9;

/// How long a job would take on each device, with CUDA started and the data in place.
struct Forecast {
  double cpu_seconds = 0, gpu_seconds = 0;
};

/// The device for a job whose bulk is `data`. An explicit request is met or refused. Otherwise data on a GPU
/// stays there, and host data goes to the device that finishes first.
Device choose_device(Device requested, MatrixView data, Forecast forecast);

/// For work that runs on every device: the GPU that is requested or, for `auto`, the first if it is usable.
std::optional<Device> gpu_if_allowed(Device requested);

/// A matrix's values on some device: the matrix itself if it is there already, else a copy.
class Placed {
 public:
  Placed(MatrixView matrix, Device device, void* stream) : view_(matrix) {
    if (matrix.size() == 0 || matrix.device == device) return;
    copy_ = Matrix::copy_of(matrix, device, stream);
    view_ = copy_;
  }

  [[nodiscard]] MatrixView view() const { return view_; }

 private:
  Matrix copy_;
  MatrixView view_;
};

/// Whether `matrix` holds neither NaN nor infinity, found out where it lives.
bool all_finite(MatrixView matrix, const RunOptions& run = {});

}  // namespace indwell
