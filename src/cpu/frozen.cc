#include "cpu/frozen.h"

#include <sys/mman.h>

#include "cpu/kernels.h"

namespace recurra::cpu {
namespace {

// Small pages land unevenly in the sets of L2, so weights that should just fit there do not.
constexpr int64_t kHugePage = int64_t{2} << 20U;
constexpr int64_t kLeastForHugePages = kHugePage / 8;

}  // namespace

OwnedMemory::OwnedMemory(int64_t bytes, Pages pages) {
  const bool huge = pages == Pages::kHugeIfWorthIt && bytes >= kLeastForHugePages;
  const int64_t alignment = huge ? kHugePage : Arena::kAlignment;
  const auto size = static_cast<size_t>(checked_product(bytes / alignment + 1, alignment));
  data_.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, size)));
  if (!data_) fail(RECURRA_OUT_OF_MEMORY, "could not allocate ", bytes, " bytes");
  if (huge) madvise(data(), size, MADV_HUGEPAGE);  // Only advice: it may fail.
}

FrozenModel::FrozenModel(const Network& network, const recurra_rnn_weights* weights)
    : network_(network),
      weights_(kernels_for({}).rnn_frozen_bytes(network), OwnedMemory::Pages::kHugeIfWorthIt) {
  kernels_for({}).rnn_freeze(network, weights, weights_.data());
}

}  // namespace recurra::cpu
