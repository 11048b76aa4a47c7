// A card's energy counter, through NVIDIA's management library, which is loaded at run time.
#pragma once

#include "indwell/device.hpp"
#include "measure/power.hpp"

namespace indwell::measure {

/// Throws an `Error` that says why, if `device` has no counter that can be read.
EnergyCounter energy_counter(Device device);

/// The same for the card with that `uuid`, given what finds NVML's functions by name, as `dlsym` does.
EnergyCounter nvml_energy_counter(const std::string& uuid, const std::function<void*(const char*)>& find);

/// As NVML spells it. CUDA and NVML number the cards differently. Call it under `gpu::built`.
std::string card_uuid(Device card);

}  // namespace indwell::measure
