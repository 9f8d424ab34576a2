#pragma once

// Maths is compiled into the loop that calls it, for that loop's instruction set.
#define RECURRA_INLINE __attribute__((always_inline)) inline
