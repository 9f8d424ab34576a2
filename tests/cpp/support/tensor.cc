#include "support/tensor.h"

#include <algorithm>
#include <utility>

#include "support/dtype.h"

namespace recurra::test {
namespace {

constexpr std::byte kPoison{0xff};

bool repeats_along(const Array& array, size_t axis) {
  const int64_t stride = dense_stride(array.shape, axis);
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    if (i / stride % array.shape[axis] > 0 && array.values[i] != array.values[i - stride]) {
      return false;
    }
  }
  return true;
}

Shape choose_strides(const Array& array, const Storage& storage) {
  const size_t rank = array.shape.size();
  const size_t free_axes = storage.dense_rows ? rank - 1 : rank;
  std::vector<size_t> outer_to_inner;
  for (size_t axis = 0; axis < rank; ++axis) {
    const bool mirrored = storage.strides == Strides::kTransposed && axis < free_axes;
    outer_to_inner.push_back(mirrored ? free_axes - 1 - axis : axis);
  }

  Shape strides(rank);
  int64_t stride = 1;
  for (size_t place = rank; place-- > 0;) {
    const size_t axis = outer_to_inner[place];
    const bool free = axis < free_axes;
    if (storage.strides == Strides::kBroadcast && !storage.dense_rows &&
        repeats_along(array, axis)) {
      continue;
    }
    if (storage.strides == Strides::kStepped && free) stride *= 2;
    strides[axis] = storage.strides == Strides::kFlipped && free ? -stride : stride;
    stride *= std::max<int64_t>(array.shape[axis], 1);
    if (storage.strides == Strides::kPadded) stride += 3;
  }
  return strides;
}

}  // namespace

Tensor::Tensor(const MemorySpace& memory, const Array& array, const Storage& storage)
    : memory_(memory) {
  const Shape strides = choose_strides(array, storage);
  view_.dtype = storage.dtype;
  view_.device = memory.device;
  view_.rank = static_cast<int32_t>(strides.size());
  std::ranges::copy(array.shape, view_.shape);
  std::ranges::copy(strides, view_.strides);
  if (array.values.empty()) return;

  const int64_t width = element_bytes(storage.dtype);
  int64_t origin = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] < 0) origin -= (array.shape[axis] - 1) * strides[axis] * width;
  }
  byte_offsets_ = {origin};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    std::vector<int64_t> finer;
    finer.reserve(byte_offsets_.size() * array.shape[axis]);
    for (const int64_t offset : byte_offsets_) {
      for (int64_t i = 0; i < array.shape[axis]; ++i) {
        finer.push_back(offset + i * strides[axis] * width);
      }
    }
    byte_offsets_ = std::move(finer);
  }

  initial_.assign(std::ranges::max(byte_offsets_) + width, kPoison);
  for (size_t i = 0; i < byte_offsets_.size(); ++i) {
    store(storage.dtype, array.values[i], &initial_[byte_offsets_[i]]);
  }
  buffer_ = memory.allocate(initial_.size(), storage.guard);
  memory.copy(buffer_.get(), initial_.data(), initial_.size());
  view_.data = buffer_.get() + origin;
}

std::vector<std::byte> Tensor::download() const {
  std::vector<std::byte> bytes(initial_.size());
  memory_.copy(bytes.data(), buffer_.get(), bytes.size());
  return bytes;
}

Array Tensor::read() const {
  const std::vector<std::byte> bytes = download();
  Array array(Shape(view_.shape, view_.shape + view_.rank));
  for (size_t i = 0; i < byte_offsets_.size(); ++i) {
    array.values[i] = load(view_.dtype, &bytes[byte_offsets_[i]]);
  }
  return array;
}

bool Tensor::unchanged() const { return download() == initial_; }

bool Tensor::gaps_unchanged() const {
  const int64_t width = element_bytes(view_.dtype);
  if (std::ssize(byte_offsets_) * width == std::ssize(initial_)) return true;
  std::vector<std::byte> bytes = download();
  for (const int64_t offset : byte_offsets_) std::fill_n(&bytes[offset], width, kPoison);
  return std::ranges::count(bytes, kPoison) == std::ssize(bytes);
}

Workspace::Workspace(const MemorySpace& memory, size_t bytes, size_t spare, std::byte fill,
                     Guard guard)
    : memory_(memory),
      bytes_(bytes),
      spare_(spare, fill),
      buffer_(memory.allocate(bytes + spare, guard)) {
  const std::vector<std::byte> block(std::min<size_t>(bytes + spare, 1 << 16), fill);
  for (size_t done = 0; done < bytes + spare; done += block.size()) {
    memory.copy(buffer_.get() + done, block.data(), std::min(block.size(), bytes + spare - done));
  }
}

void Workspace::lend_to(recurra_context& context) const {
  context.workspace = buffer_.get();
  context.workspace_bytes = bytes_;
}

bool Workspace::spare_unchanged() const {
  std::vector<std::byte> now(spare_.size());
  memory_.copy(now.data(), buffer_.get() + bytes_, now.size());
  return now == spare_;
}

}  // namespace recurra::test
