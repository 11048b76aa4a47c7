// Vector accesses, shared memory, and copies into it that run in the background (from sm_80 on).
#pragma once

namespace indwell {

__device__ __forceinline__ void operator+=(float4& sum, float4 term) {
  sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

}  // namespace indwell

namespace indwell::gpu {

__device__ __forceinline__ float4& as_float4(float* data) { return *reinterpret_cast<float4*>(data); }
__device__ __forceinline__ float4 load4(const float* data) { return *reinterpret_cast<const float4*>(data); }

/// Starts to bring the cache line into the L2 cache.
__device__ __forceinline__ void prefetch(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

/// Stores that take no branch, and so do not cut a loop in two for the scheduler.
__device__ __forceinline__ void store_if(bool wanted, float* global, const float (&v)[4]) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.f32 [%1], {%2, %3, %4, %5}; }" ::"r"(
                   static_cast<unsigned>(wanted)),
               "l"(global), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]));
}

__device__ __forceinline__ void store_if(bool wanted, double* global, const double (&v)[2]) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.f64 [%1], {%2, %3}; }" ::"r"(
                   static_cast<unsigned>(wanted)),
               "l"(global), "d"(v[0]), "d"(v[1]));
}

__device__ __forceinline__ void store_if(bool wanted, float* global, float v) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.f32 [%1], %2; }" ::"r"(
                   static_cast<unsigned>(wanted)),
               "l"(global), "f"(v));
}

__device__ __forceinline__ void store_if(bool wanted, double* global, double v) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.f64 [%1], %2; }" ::"r"(
                   static_cast<unsigned>(wanted)),
               "l"(global), "d"(v));
}

/// The block's one `T` in shared memory. It starts uninitialised, whatever defaults `T` has.
template <class T>
__device__ __forceinline__ T& static_shared() {
  __shared__ __align__(16) char storage[sizeof(T)];
  return *reinterpret_cast<T*>(storage);
}

__device__ __forceinline__ float* dynamic_shared() {
  extern __shared__ __align__(128) float floats[];
  return floats;
}

/// Adds to global memory without waiting for its value. One thread's additions keep their order.
template <class Vector>
__device__ __forceinline__ void add_async(float* global, Vector terms) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(reinterpret_cast<Vector*>(global), terms);
#else
#pragma unroll
  for (unsigned i = 0; i < sizeof(Vector) / 4; ++i) atomicAdd(global + i, (&terms.x)[i]);
#endif
}

/// The same value, worked out here and now: the compiler neither puts that off, nor knows anything of the
/// result.
template <class T>
__device__ __forceinline__ T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

__device__ __forceinline__ float opaque(float value) {
  asm volatile("" : "+f"(value));
  return value;
}

__device__ __forceinline__ double opaque(double value) {
  asm volatile("" : "+d"(value));
  return value;
}

template <class T>
__device__ __forceinline__ T* opaque(T* pointer) {
  asm volatile("" : "+l"(pointer));
  return pointer;
}

/// A place in shared memory, moved in floats. With a pointer, the compiler works out the address again for
/// every access, which in a small product costs as much as the arithmetic.
class Shared {
 public:
  __device__ explicit Shared(const void* pointer)
      : address_(static_cast<unsigned>(__cvta_generic_to_shared(pointer))) {}

  /// The same place, kept in a register: the compiler cannot see through the shuffle, so it will not work the
  /// place out again in every turn of a loop. The whole warp calls it.
  [[nodiscard]] __device__ Shared pinned() const {
    Shared place = *this;
    place.address_ = __shfl_sync(0xffffffff, address_, static_cast<int>(threadIdx.x % 32));
    return place;
  }

  [[nodiscard]] __device__ Shared opaque() const {
    Shared place = *this;
    place.address_ = gpu::opaque(address_);
    return place;
  }

  /// The next place that is a multiple of `floats`, a power of two.
  [[nodiscard]] __device__ Shared aligned(unsigned floats) const {
    Shared place = *this;
    place.address_ = (address_ + 4 * floats - 1) & -(4 * floats);
    return place;
  }

  template <class T = float>
  [[nodiscard]] __device__ T* pointer() const {
    // Given a value that comes straight from memory, nvcc 12.4 to 13.0 can optimise the conversion for ever.
    unsigned address = address_;
    asm("" : "+r"(address));
    return static_cast<T*>(__cvta_shared_to_generic(address));
  }
  [[nodiscard]] __device__ Shared plus_bytes(int bytes) const {
    Shared moved = *this;
    moved.address_ += static_cast<unsigned>(bytes);
    return moved;
  }
  [[nodiscard]] __device__ unsigned address() const { return address_; }
  __device__ void operator+=(int floats) { address_ += 4 * static_cast<unsigned>(floats); }
  __device__ Shared operator+(int floats) const {
    Shared moved = *this;
    moved += floats;
    return moved;
  }

  [[nodiscard]] __device__ float load() const {
    float v = 0;
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(v) : "r"(address_));
    return v;
  }
  [[nodiscard]] __device__ float2 load2() const {
    float2 v;
    asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(v.x), "=f"(v.y) : "r"(address_));
    return v;
  }
  [[nodiscard]] __device__ float4 load4() const {
    float4 v;
    asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
                 : "r"(address_));
    return v;
  }
  template <int Count>
  __device__ void load(float* values) const {
    const auto keep = [values](auto vector) { memcpy(values, &vector, sizeof(vector)); };
    if constexpr (Count == 1) keep(load());
    if constexpr (Count == 2) keep(load2());
    if constexpr (Count == 4) keep(load4());
  }
  template <int Count>
  __device__ void load(double* values) const {
    static_assert(Count == 2, "doubles move in pairs");
    asm volatile("ld.shared.v2.f64 {%0, %1}, [%2];" : "=d"(values[0]), "=d"(values[1]) : "r"(address_));
  }
  /// The whole warp loads four blocks of 8 x 4 floats. Each lane points at one row, and gets one float of
  /// each.
  [[nodiscard]] __device__ float4 load_blocks() const {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(address_));
    return {__uint_as_float(v.x), __uint_as_float(v.y), __uint_as_float(v.z), __uint_as_float(v.w)};
  }
  /// A record that is a whole number of float4s.
  template <class T>
  [[nodiscard]] __device__ T load_record() const {
    float4 parts[sizeof(T) / 16];
#pragma unroll
    for (unsigned i = 0; i < sizeof(T) / 16; ++i) parts[i] = (*this + 4 * static_cast<int>(i)).load4();
    T record;
    memcpy(&record, parts, sizeof(T));
    return record;
  }

  __device__ void store(float v) const { asm volatile("st.shared.f32 [%0], %1;" ::"r"(address_), "f"(v)); }
  __device__ void store(float2 v) const {
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address_), "f"(v.x), "f"(v.y));
  }
  __device__ void store(float4 v) const {
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address_), "f"(v.x), "f"(v.y), "f"(v.z),
                 "f"(v.w));
  }
  __device__ void store(const double (&v)[2]) const {
    asm volatile("st.shared.v2.f64 [%0], {%1, %2};" ::"r"(address_), "d"(v[0]), "d"(v[1]));
  }
  template <int Count>
  __device__ void store(const float (&v)[Count]) const {
    if constexpr (Count == 1) store(v[0]);
    if constexpr (Count == 2) store(float2{v[0], v[1]});
    if constexpr (Count == 4) store(float4{v[0], v[1], v[2], v[3]});
  }

  __device__ void add(float2 v) const {
    const float2 old = load2();
    store(float2{old.x + v.x, old.y + v.y});
  }
  __device__ void add(float4 v) const {
    v += load4();
    store(v);
  }

  /// Copies a float, or writes zero without reading if it is not `present`. With `WholeLine`, the L2 cache
  /// fetches its neighbours too.
  template <bool WholeLine = false>
  __device__ void copy_async(const float* global, bool present = true) const {
#if __CUDA_ARCH__ >= 800
    const int bytes = present ? 4 : 0;
    if constexpr (WholeLine) {
      asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2;" ::"r"(address_), "l"(global),
                   "r"(bytes));
    } else {
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address_), "l"(global), "r"(bytes));
    }
#else
    store(present ? *global : 0);
#endif
  }

  /// Copies four aligned floats, or writes zeros.
  __device__ void copy4_async(const float* global, bool present = true) const {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address_), "l"(global),
                 "r"(present ? 16 : 0));
#else
    store(present ? gpu::load4(global) : float4{});
#endif
  }

 private:
  unsigned address_;
};

/// Closes this thread's group of copies.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most `Pending` of this thread's groups are under way.
template <int Pending = 0>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

}  // namespace indwell::gpu
