#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/command.hpp"

namespace indwell::cli {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json describe(const SystemInfo& info) {
  Json gpus = Json::array(), devices = {"cpu"};
  for (const GpuInfo& gpu : info.gpus) {
    gpus.push_back({{"device", Device::cuda(gpu.index).name()},
                    {"name", gpu.name},
                    {"compute_capability", fmt::format("{}.{}", gpu.major, gpu.minor)},
                    {"multiprocessors", gpu.multiprocessors},
                    {"memory_bytes", gpu.memory_bytes},
                    {"problem", text_or_null(gpu.problem)}});
    if (gpu.problem.empty()) devices.push_back(Device::cuda(gpu.index).name());
  }
  return {{"version", info.version},
          {"devices", devices},
          {"simd", info.simd},
          {"threads", info.threads},
          {"cuda_version", text_or_null(info.cuda_version)},
          {"gpus", gpus},
          {"gpu_problem", text_or_null(info.gpu_problem)}};
}

void print_text(const SystemInfo& info) {
  print(fmt::format("indwell {}, built {}", info.version,
                    info.cuda_version.empty() ? "without CUDA" : "with CUDA " + info.cuda_version));
  print(fmt::format("cpu: {} threads, SIMD level {}", info.threads, info.simd));
  for (const GpuInfo& gpu : info.gpus) {
    print(fmt::format("cuda:{}: {}, sm_{}{}, {} multiprocessors, {:.1f} GiB{}", gpu.index, gpu.name,
                      gpu.major, gpu.minor, gpu.multiprocessors,
                      static_cast<double>(gpu.memory_bytes) / (1 << 30),
                      gpu.problem.empty() ? "" : "; unusable: " + gpu.problem));
  }
  if (info.gpus.empty()) print("cuda: no usable GPU: " + info.gpu_problem);
}

}  // namespace

void add_info(Command program) {
  const auto common = std::make_shared<Common>();
  const Command command = program.subcommand("info", "List the devices, and why a GPU is unusable if it is");
  command.common(*common);
  command.action(
      [common] { common->json ? print_json(describe(system_info())) : print_text(system_info()); });
}

}  // namespace indwell::cli
