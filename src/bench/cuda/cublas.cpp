#include "bench/cuda/cublas.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "indwell/error.hpp"

namespace indwell::bench {
namespace {

/// What NVIDIA advises for Hopper, and more than older cards need. With it, cuBLAS allocates nothing while a
/// graph is captured.
constexpr std::size_t workspace_bytes = 32 << 20;

template <class Function>
Function* find(void* library, const char* name) {
  void* address = ::dlsym(library, name);
  if (address == nullptr) throw Error(fmt::format("it has no {}; install a newer one", name));
  return reinterpret_cast<Function*>(address);
}

void check_cublas(int status) {
  if (status != 0)
    throw Error(fmt::format("cuBLAS failed with status {}; check the card with nvidia-smi", status));
}

}  // namespace

Cublas::Cublas(gpu::Scope& scope) {
  bool found = false;
  // One that is newer than the driver loads, but does not start.
  for (const char* name : {"libcublas.so.13", "libcublas.so.12"}) {
    void* library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
    found = found || library != nullptr;
    void* handle = nullptr;
    if (library == nullptr || find<int(void**)>(library, "cublasCreate_v2")(&handle) != 0) continue;
    handle_ = {handle, find<int(void*)>(library, "cublasDestroy_v2")};
    sgemm_ = find<std::remove_pointer_t<decltype(sgemm_)>>(library, "cublasSgemm_v2");
    sgemv_ = find<std::remove_pointer_t<decltype(sgemv_)>>(library, "cublasSgemv_v2");
    // In this order, as setting the stream drops the workspace.
    check_cublas(find<int(void*, cudaStream_t)>(library, "cublasSetStream_v2")(handle, scope.stream()));
    check_cublas(find<int(void*, void*, std::size_t)>(library, "cublasSetWorkspace_v2")(
        handle, scope.allocate<char>(workspace_bytes), workspace_bytes));
    return;
  }
  throw Error(found ? "it does not start; install one that suits the driver"
                    : "neither libcublas.so.13 nor .12 was found; add the folder of one to LD_LIBRARY_PATH");
}

void Cublas::queue_product(MatrixView a, MatrixView b, float* c) const {
  const auto m = static_cast<int>(a.rows), k = static_cast<int>(a.cols), n = static_cast<int>(b.cols);
  const float one = 1, zero = 0;
  // cuBLAS is column-major, so it sees each matrix transposed, and is asked for B'A'.
  check_cublas(sgemm_(handle_.get(), 0, 0, n, m, k, &one, b.data, n, a.data, k, &zero, c, n));
}

void Cublas::queue_product(MatrixView a, const float* x, float* y) const {
  const auto rows = static_cast<int>(a.rows), cols = static_cast<int>(a.cols);
  const float one = 1, zero = 0;
  constexpr int transposed = 1;
  check_cublas(sgemv_(handle_.get(), transposed, cols, rows, &one, a.data, cols, x, 1, &zero, y, 1));
}

}  // namespace indwell::bench
