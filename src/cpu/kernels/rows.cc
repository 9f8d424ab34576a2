#include "cpu/kernels/rows.h"

#include <algorithm>

#include "maths/half.h"

namespace recurra::cpu::RECURRA_ISA {
namespace {

// Calls `body` with a value of the row's element type. float64 is stored only as itself.
template <class T, class Body>
void with_element_type(const RowView& row, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    if (row.dtype == RECURRA_FLOAT16) return body(maths::Float16{});
    if (row.dtype == RECURRA_BFLOAT16) return body(maths::BFloat16{});
  }
  body(T{});
}

}  // namespace

template <class T>
void read_row(const RowView& source, int64_t count, T* target) {
  if (is_native<T>(source)) return copy_row(native<T>(source), count, target);
  if (!source) {
    std::fill_n(target, count, T{0});
    return;
  }
  with_element_type<T>(source, [&]<class Stored>(Stored) {
    const Stored* stored = native<Stored>(source);
    const int64_t stride = source.stride / int64_t{sizeof(Stored)};
    if (stride == 1) {
      for (int64_t index = 0; index < count; ++index) target[index] = T(stored[index]);
    } else if (stride == 0 && count > 0) {  // the gradient of a sum
      std::fill_n(target, count, T(*stored));
    } else {
      for (int64_t index = 0; index < count; ++index) target[index] = T(stored[index * stride]);
    }
  });
}

template <class T>
void write_row(const T* source, int64_t count, const RowView& target) {
  if (target.dtype == kDtype<T>) return copy_row(source, count, native<T>(target));
  if (!target) return;
  with_element_type<T>(target, [&]<class Stored>(Stored) {
    Stored* stored = native<Stored>(target);
    for (int64_t index = 0; index < count; ++index) stored[index] = Stored(source[index]);
  });
}

template <class T>
void drop_row(const maths::Dropout& dropout, uint64_t row_key, Range features, const T* source,
              T* target) {
  const auto scale = static_cast<T>(dropout.scale());
  const auto first = static_cast<uint32_t>(features.begin);
  const auto count = static_cast<uint32_t>(features.size());
  for (uint32_t index = 0; index < count; ++index) {
    // A product, as in PyTorch, so that a dropped NaN is still NaN.
    target[index] = source[index] * (dropout.keeps(row_key, first + index) ? scale : T{0});
  }
}

template void read_row(const RowView&, int64_t, float*);
template void read_row(const RowView&, int64_t, double*);
template void write_row(const float*, int64_t, const RowView&);
template void write_row(const double*, int64_t, const RowView&);
template void drop_row(const maths::Dropout&, uint64_t, Range, const float*, float*);
template void drop_row(const maths::Dropout&, uint64_t, Range, const double*, double*);

}  // namespace recurra::cpu::RECURRA_ISA
