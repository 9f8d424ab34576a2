#pragma once

#include <cstdint>
#include <string>

#include "core/tensor.h"
#include "gpu/device.h"

namespace recurra::gpu {

// The context's choices that hold for every operation: checked, and with their defaults filled in.
struct Options {
  Options(const recurra_context& context, recurra_device where, Dtype dtype);

  // How many steps or frames of `rows_each` make a chunk of about `rows`, or of the forced size.
  int64_t parts_in_chunk(int64_t rows, int64_t rows_each) const;

  std::string describe() const;

  const Device& device;
  recurra_gpu_plan forced;  // by the context, or else by the environment
  Dtype operand_type;       // of products
  Dtype sum_type;
  bool allows_tf32;
  bool dynamic;
};

}  // namespace recurra::gpu
