// What the code is being compiled for.
#pragma once

namespace indwell::gpu {

#if __CUDA_ARCH__ >= 900
inline constexpr bool has_mailboxes = true;
#else
inline constexpr bool has_mailboxes = false;
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool is_sm_90a = true;
#else
inline constexpr bool is_sm_90a = false;
#endif

}  // namespace indwell::gpu
