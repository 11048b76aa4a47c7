// The module indwell._core, which is private to the package; _core.pyi describes it.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bridge.hpp"
#include "core/placement.hpp"

namespace indwell::python {
namespace {

using namespace nb::literals;

nb::object describe_system() {
  const SystemInfo info = [] {
    const GilReleased released;
    return system_info();
  }();
  const auto text_or_none = [](const std::string& text) {
    return text.empty() ? nb::none() : nb::cast(text);
  };
  const nb::object record = nb::module_::import_("builtins").attr("dict");
  nb::list devices;
  devices.append("cpu");
  nb::list gpus;
  for (const GpuInfo& gpu : info.gpus) {
    if (gpu.problem.empty()) devices.append(Device::cuda(gpu.index).name());
    gpus.append(record("index"_a = gpu.index, "name"_a = gpu.name,
                       "capability"_a = nb::make_tuple(gpu.major, gpu.minor),
                       "multiprocessors"_a = gpu.multiprocessors, "memory_bytes"_a = gpu.memory_bytes,
                       "problem"_a = text_or_none(gpu.problem)));
  }
  return record("version"_a = info.version, "simd"_a = info.simd, "threads"_a = info.threads,
                "devices"_a = devices, "cuda_version"_a = text_or_none(info.cuda_version), "gpus"_a = gpus,
                "gpu_problem"_a = text_or_none(info.gpu_problem));
}

/// Why the device called `name` cannot be used, or "". Unlike `system_info`, this opens no other card.
std::string device_problem(std::string_view name) {
  const Device device = Device::parse(name);
  try {
    if (device.is_cuda()) choose_device(device, {}, {});
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

/// Every other `Error` becomes a RuntimeError, as a std::runtime_error.
void translate_input_error(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    PyErr_Format(PyExc_ValueError, "%s", error.what());
  }
}

void bind_core(nb::module_& module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_input_error);
  module.attr("version") = version();
  module.def("default_threads", default_threads);
  module.def("device_problem", device_problem);
  module.def("system_info", describe_system);
  nb::class_<Run>(module, "Run")
      .def(
          "__init__",
          [](Run* self, std::string_view device, int threads, std::uintptr_t stream, nb::object progress) {
            new (self) Run{Device::parse(device), threads, stream, std::move(progress)};
          },
          "device"_a, "threads"_a, "stream"_a, "progress"_a.none());
}

}  // namespace
}  // namespace indwell::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro's signature
  indwell::python::bind_core(module);
  indwell::python::bind_network(module);
  indwell::python::bind_model(module);
  indwell::python::bind_matmul(module);
  indwell::python::bind_stencil(module);
  indwell::python::bind_language_model(module);
}
