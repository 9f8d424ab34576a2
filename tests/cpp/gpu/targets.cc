#include "gpu/targets.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <iostream>

namespace recurra::test {
namespace {

// The start of an allocation is well aligned; a buffer that ends with one mostly is not.
template <int Device>
std::shared_ptr<std::byte> allocate_on_gpu(size_t bytes, Guard guard) {
  const size_t size = guard == Guard::kBefore ? bytes : (bytes + 255) / 256 * 256;
  void* base = nullptr;
  RECURRA_GPU_CALL(SetDevice, Device);
  RECURRA_GPU_CALL(Malloc, &base, size);
  RECURRA_GPU_CALL(SetDevice, 0);
  return {static_cast<std::byte*>(base) + size - bytes,
          [=](std::byte*) { static_cast<void>(RECURRA_GPU(Free)(base)); }};
}

// Waits for the default stream alone, so that side streams which did not join it show.
template <int Device>
void copy_with_gpu(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0) return;
  RECURRA_GPU_CALL(SetDevice, Device);
  RECURRA_GPU_CALL(Memcpy, to, from, bytes, RECURRA_GPU(MemcpyDefault));
  RECURRA_GPU_CALL(StreamSynchronize, nullptr);  // a copy from the host may return before it lands
  RECURRA_GPU_CALL(SetDevice, 0);
}

template <int Device>
constexpr MemorySpace kGpuMemory{
    {gpu::vendor::kDeviceType, Device}, allocate_on_gpu<Device>, copy_with_gpu<Device>};

int device_count() {
  int count = 0;
  return RECURRA_GPU(GetDeviceCount)(&count) == RECURRA_GPU(Success) ? std::min(count, 2) : 0;
}

constexpr auto kExact = RECURRA_ALGORITHM_EXACT;
constexpr auto kDynamic = RECURRA_ALGORITHM_DYNAMIC;

Targets on_each_gpu(std::initializer_list<recurra_gpu_plan> plans) {
  Targets targets;
  for (int device = 0; device < device_count(); ++device) {
    for (const recurra_gpu_plan& plan : plans) targets.push_back(gpu_target(device, plan));
  }
  return targets;
}

Targets planned_on_gpu() { return on_each_gpu({{}}); }

Targets forced_on_gpu() {
  return on_each_gpu({{.algorithm = kExact, .streams = 1},
                      {.algorithm = kDynamic, .streams = 4},
                      {.algorithm = kExact, .streams = 4, .chunk_rows = 1},
                      {.algorithm = kDynamic, .streams = 3, .chunk_rows = 23}});
}

Targets random_on_gpu(Random& random) {
  return {gpu_target(random.between(0, device_count() - 1),
                     {.algorithm = random.pick({kExact, kDynamic}),
                      .streams = random.pick({0, 1, 2, 3, 4, 4}),
                      .chunk_rows = random.pick({0, 1, 7, 13, 50})})};
}

}  // namespace

Target gpu_target(int device, const recurra_gpu_plan& plan) {
  return {device == 0 ? kGpuMemory<0> : kGpuMemory<1>,
          {.precision = RECURRA_PRECISION_WIDE, .gpu_plan = plan}};
}

gpu::vendor::Stream new_stream() {
  gpu::vendor::Stream stream{};
  RECURRA_GPU_CALL(StreamCreateWithFlags, &stream, RECURRA_GPU(StreamNonBlocking));
  return stream;
}

}  // namespace recurra::test

int main(int count, char** arguments) {
  namespace test = recurra::test;
  constexpr int kSkipped = 77;
  testing::InitGoogleTest(&count, arguments);
  if (test::device_count() == 0) {
    std::cout << "Skipped: there is no GPU\n";
    return kSkipped;
  }
  test::target_lists() = {test::planned_on_gpu, test::forced_on_gpu, test::random_on_gpu};
  return RUN_ALL_TESTS();
}
