// Status codes as Python exceptions.
#pragma once

#include <stdexcept>
#include <string>

#include "recurra/base.h"

namespace recurra::python {

// Reaches Python as the exception for its status. It may be thrown without the GIL.
class Refusal : public std::runtime_error {
 public:
  Refusal(recurra_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  [[nodiscard]] recurra_status status() const { return status_; }

 private:
  recurra_status status_;
};

// A tensor whose values are not simply in memory. PyTorch's dispatcher may still make them so.
class UnreadableTensor : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void check(recurra_status status) {
  if (status != RECURRA_OK) throw Refusal(status, recurra_last_error());
}

}  // namespace recurra::python
