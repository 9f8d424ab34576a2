// Checks that the transducer's validators share.
#pragma once

#include <cstdint>

#include "core/error.h"
#include "core/tensor_checker.h"
#include "recurra/transducer.h"

namespace recurra {

// Checks the tensor whose device, type and sizes define the others'.
inline void require_leader(const char* name, const Tensor& tensor, int rank, const char* axes) {
  TensorChecker::require_rank({name}, tensor, rank, axes);
  if (tensor.dtype < RECURRA_FLOAT32 || tensor.dtype > RECURRA_BFLOAT16) {
    fail(RECURRA_BAD_TYPE, name, " is ", dtype_name(tensor.dtype),
         "; expected float32, float64, float16 or bfloat16");
  }
}

inline int64_t checked_width(const char* name, int64_t width) {
  constexpr int64_t kWidest = int64_t{1} << 24;
  if (width < 1 || width > kWidest) {
    fail(width < 1 ? RECURRA_BAD_SHAPE : RECURRA_TOO_LARGE, name, " is ", width, "; expected 1 to ",
         kWidest);
  }
  return width;
}

inline int64_t checked_blank(int64_t blank, int64_t vocabulary) {
  if (blank < -vocabulary || blank >= vocabulary) {
    fail(RECURRA_BAD_VALUE, "blank is ", blank, "; expected ", -vocabulary, " to ", vocabulary - 1,
         " for a vocabulary of ", vocabulary);
  }
  return blank < 0 ? blank + vocabulary : blank;
}

// Checks `encoded` and the activation, and returns the checker of the other tensors.
inline TensorChecker check_encoded(const Tensor& encoded, recurra_activation activation,
                                   bool has_data) {
  require_leader("encoded", encoded, 3, "[batch, frames, joint width]");
  if (activation < RECURRA_ACTIVATION_NONE || activation > RECURRA_ACTIVATION_TANH) {
    fail(RECURRA_BAD_VALUE, "activation is ", activation, "; expected a recurra_activation");
  }
  const TensorChecker tensors(encoded.device, "encoded", has_data);
  tensors.require({"encoded"}, encoded, {encoded.dtype},
                  {{encoded.shape[0], "batch"},
                   {encoded.shape[1], "frames"},
                   {checked_width("the joint width", encoded.shape[2]), "joint width"}});
  return tensors;
}

// Returns the vocabulary.
inline int64_t check_output_layer(const TensorChecker& tensors, const Tensor& encoded,
                                  const Tensor& weight, const Tensor& bias) {
  TensorChecker::require_rank({"weight"}, weight, 2, "[vocabulary, joint width]");
  const Axis vocabulary{checked_width("the vocabulary", weight.shape[0]), "vocabulary"};
  tensors.require({"weight"}, weight, {encoded.dtype},
                  {vocabulary, {encoded.shape[2], "joint width"}});
  tensors.allow({"bias"}, bias, {encoded.dtype}, {vocabulary});
  return vocabulary.size;
}

// Checks a length for each utterance; its value too, where the host can read it.
inline RowView check_lengths(const TensorChecker& tensors, const char* name, const Tensor& lengths,
                             int64_t batch_size, int64_t least, Axis most, bool has_data) {
  tensors.require({name}, lengths, kIntegers, {{batch_size, "batch"}});
  const RowView row = row_view(lengths);
  if (!has_data || lengths.device.type != RECURRA_CPU) return row;
  for (int64_t utterance = 0; utterance < batch_size; ++utterance) {
    const int64_t length = row.integer(utterance);
    if (length < least || length > most.size) {
      fail(RECURRA_BAD_VALUE, "utterance ", utterance, " has ", length, " in ", name, "; expected ",
           least, " to ", most.size, ", ", most.name);
    }
  }
  return row;
}

}  // namespace recurra
