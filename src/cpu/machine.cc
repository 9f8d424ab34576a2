#include "cpu/machine.h"

#include <omp.h>
#include <unistd.h>

namespace recurra::cpu {
namespace {

// Arm systems often report no size; `typical` is that of their server cores.
int64_t cache_bytes(int level, int64_t typical) {
  const int64_t bytes = sysconf(level);
  return bytes > 0 ? bytes : typical;
}

}  // namespace

const Machine& this_machine() {
  static const Machine machine{.cores = omp_get_num_procs(),
                               .l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 64 << 10),
                               .l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, 1 << 20)};
  return machine;
}

}  // namespace recurra::cpu
