#include "measure/nvml.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <memory>

#include "core/gpu.hpp"
#include "indwell/error.hpp"

namespace indwell::measure {
namespace {

template <class Function>
Function* require(const std::function<void*(const char*)>& find, const char* name) {
  void* address = find(name);
  if (address == nullptr) throw Error(fmt::format("NVML has no {}; update the NVIDIA driver", name));
  return reinterpret_cast<Function*>(address);
}

}  // namespace

EnergyCounter nvml_energy_counter(const std::string& uuid, const std::function<void*(const char*)>& find) {
  const auto describe = require<const char*(int)>(find, "nvmlErrorString");
  const auto start = require<int()>(find, "nvmlInit_v2"), shut_down = require<int()>(find, "nvmlShutdown");
  const auto find_card = require<int(const char*, void**)>(find, "nvmlDeviceGetHandleByUUID");
  const auto read = require<int(void*, unsigned long long*)>(find, "nvmlDeviceGetTotalEnergyConsumption");
  const auto check = [describe](int status, const char* failure) {
    if (status != 0) throw Error(fmt::format("NVML {} ({})", failure, describe(status)));
  };

  check(start(), "does not start");
  const std::shared_ptr<void> started(nullptr, [shut_down](void* /*nothing*/) { shut_down(); });
  void* card = nullptr;
  check(find_card(uuid.c_str(), &card), "does not list this card");
  EnergyCounter counter = [started, card, read, check] {
    unsigned long long millijoules = 0;
    check(read(card, &millijoules), "cannot read this card's energy counter");
    return 1e-3 * static_cast<double>(millijoules);
  };
  counter();
  return counter;
}

EnergyCounter energy_counter([[maybe_unused]] Device device) {
  if constexpr (gpu::built) {
    if (device.is_cuda()) {
      void* library = ::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr)
        throw Error("NVML is missing: libnvidia-ml.so.1, a part of the NVIDIA driver, was not found");
      return nvml_energy_counter(card_uuid(device), [&](const char* name) { return ::dlsym(library, name); });
    }
  }
  throw Error("NVML measures only NVIDIA GPUs, and this ran on the CPU");
}

}  // namespace indwell::measure
