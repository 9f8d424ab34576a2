#pragma once

#include <cstdint>
#include <string>

namespace recurra::gpu {

// What planners know of a GPU.
struct Device {
  int index;
  std::string name;
  int multiprocessors;
  int warp_size;
  int64_t blas_workspace_bytes;  // for each stream
  bool slow_on_new_shapes;       // of products
};

// Refuses an index that the machine does not have.
const Device& device_at(int index);

}  // namespace recurra::gpu
