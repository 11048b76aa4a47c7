#include <fmt/format.h>

#include "core/cuda/runtime.hpp"
#include "measure/nvml.hpp"

namespace indwell::measure {

std::string card_uuid(Device card) {
  cudaDeviceProp properties{};
  gpu::check(cudaGetDeviceProperties(&properties, card.index));
  std::string uuid = "GPU";
  for (int i = 0; i < 16; ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    uuid += fmt::format("{}{:02x}", starts_group ? "-" : "",
                        static_cast<unsigned char>(properties.uuid.bytes[i]));
  }
  return uuid;
}

}  // namespace indwell::measure
