#pragma once

#include <array>
#include <string_view>

#include "recurra/base.h"
#include "xla/ffi/api/c_api.h"

namespace recurra::xla {

struct ElementType {
  std::string_view name;  // NumPy's
  XLA_FFI_DataType theirs;
  recurra_dtype ours;
};

inline constexpr std::array<ElementType, 7> kElementTypes{{
    {"float32", XLA_FFI_DataType_F32, RECURRA_FLOAT32},
    {"float64", XLA_FFI_DataType_F64, RECURRA_FLOAT64},
    {"float16", XLA_FFI_DataType_F16, RECURRA_FLOAT16},
    {"bfloat16", XLA_FFI_DataType_BF16, RECURRA_BFLOAT16},
    {"int32", XLA_FFI_DataType_S32, RECURRA_INT32},
    {"int64", XLA_FFI_DataType_S64, RECURRA_INT64},
    {"bool", XLA_FFI_DataType_PRED, RECURRA_BOOL},
}};

}  // namespace recurra::xla
