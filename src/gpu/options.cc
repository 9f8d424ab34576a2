#include "gpu/options.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <initializer_list>
#include <limits>
#include <string_view>

#include "core/error.h"
#include "core/tensor_checker.h"

namespace recurra::gpu {
namespace {

void check_range(const char* name, int value, int most) {
  if (value < 0 || value > most)
    fail(RECURRA_BAD_VALUE, name, " is ", value, "; expected 0 to ", most);
}

// Sets a field that the context leaves at 0 to the place, from 1, of the variable's value in
// `names`.
template <class Field>
void read_variable(const char* variable, std::initializer_list<std::string_view> names,
                   Field& field) {
  const char* value = std::getenv(variable);
  if (field != 0 || value == nullptr || *value == 0) return;
  const auto* found = std::ranges::find(names, value);
  if (found == names.end()) {
    std::string expected;
    for (const std::string_view name : names)
      expected += join(expected.empty() ? "" : " or ", name);
    fail(RECURRA_BAD_VALUE, variable, " is ", value, "; expected ", expected);
  }
  field = static_cast<Field>(found - names.begin() + 1);
}

recurra_gpu_plan forced_plan(recurra_gpu_plan plan) {
  constexpr int kAny = std::numeric_limits<int>::max();
  check_range("gpu_plan.tier", plan.tier, RECURRA_TIER_STEPS);
  check_range("gpu_plan.algorithm", plan.algorithm, RECURRA_ALGORITHM_DYNAMIC);
  check_range("gpu_plan.streams", plan.streams, kAny);
  check_range("gpu_plan.chunk_rows", plan.chunk_rows, kAny);
  read_variable("RECURRA_GPU_TIER", {"steps"}, plan.tier);
  read_variable("RECURRA_GPU_ALGORITHM", {"exact", "dynamic"}, plan.algorithm);
  read_variable("RECURRA_GPU_STREAMS", {"1", "2", "3", "4"}, plan.streams);
  return plan;
}

}  // namespace

Options::Options(const recurra_context& context, recurra_device where, Dtype dtype)
    : device(device_at(where.index)),
      forced(forced_plan(context.gpu_plan)),
      operand_type(context.precision == RECURRA_PRECISION_WIDE ? compute_type(dtype) : dtype),
      sum_type(compute_type(dtype)),
      allows_tf32(context.precision == RECURRA_PRECISION_TF32 && dtype == RECURRA_FLOAT32),
      dynamic(forced.algorithm == RECURRA_ALGORITHM_AUTO
                  ? device.slow_on_new_shapes
                  : forced.algorithm == RECURRA_ALGORITHM_DYNAMIC) {
  check_range("precision", context.precision, RECURRA_PRECISION_WIDE);
}

int64_t Options::parts_in_chunk(int64_t rows, int64_t rows_each) const {
  if (forced.chunk_rows > 0) rows = forced.chunk_rows;
  const int64_t count = std::max<int64_t>(rows / std::max<int64_t>(rows_each, 1), 1);
  // A full chunk is then cut into no more pieces than one of its parts would be.
  return dynamic ? static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))) : count;
}

std::string Options::describe() const {
  return join(allows_tf32 ? "tf32" : dtype_name(operand_type), " products of ",
              dynamic ? "dynamic" : "exact", " shapes");
}

}  // namespace recurra::gpu
