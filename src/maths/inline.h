#pragma once

// Maths is compiled into the loop that calls it, for that loop's instruction set or GPU.
#if defined(__CUDACC__) || defined(__HIP__)
#define RECURRA_INLINE __attribute__((host, device, always_inline)) inline
#else
#define RECURRA_INLINE __attribute__((always_inline)) inline
#endif
