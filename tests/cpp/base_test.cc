// The parts of the C API that belong to no operation.
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstdint>
#include <thread>
#include <vector>

#include "recurra/recurra.h"
#include "support/refusal.h"

namespace recurra::test {
namespace {

TEST(Base, NamesEachStatus) {
  EXPECT_STREQ(recurra_status_name(RECURRA_OK), "RECURRA_OK");
  EXPECT_STREQ(recurra_status_name(RECURRA_BAD_SHAPE), "RECURRA_BAD_SHAPE");
  EXPECT_STREQ(recurra_status_name(RECURRA_INTERNAL_ERROR), "RECURRA_INTERNAL_ERROR");
  EXPECT_STREQ(recurra_status_name(std::bit_cast<recurra_status>(-1)), "unknown status");
}

TEST(Base, VersionIsTheProjects) { EXPECT_STREQ(recurra_version(), RECURRA_PROJECT_VERSION); }

TEST(Base, DenseTensorIsRowMajor) {
  const std::array<int64_t, 3> shape{2, 3, 5};
  const recurra_tensor tensor = recurra_dense_tensor(nullptr, RECURRA_FLOAT16, 3, shape.data());
  EXPECT_EQ(tensor.device.type, RECURRA_CPU);
  EXPECT_EQ(std::vector(tensor.shape, tensor.shape + 3), std::vector<int64_t>({2, 3, 5}));
  EXPECT_EQ(std::vector(tensor.strides, tensor.strides + 3), std::vector<int64_t>({15, 5, 1}));
}

TEST(Base, EachThreadHasItsOwnLastError) {
  EXPECT_TRUE(refused(recurra_cpu_isa(nullptr), RECURRA_BAD_VALUE, "name is null"));
  std::thread([] {
    EXPECT_STREQ(recurra_last_error(), "");
    EXPECT_TRUE(refused(recurra_cpu_peak_gflops(nullptr, nullptr), RECURRA_BAD_VALUE, "gflops"));
  }).join();
  EXPECT_STREQ(recurra_last_error(), "name is null");
}

}  // namespace
}  // namespace recurra::test
