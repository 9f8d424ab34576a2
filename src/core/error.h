#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "recurra/base.h"

namespace recurra {

// Thrown inside the library; the C API turns it into a status and a message.
class Error : public std::runtime_error {
 public:
  Error(recurra_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  recurra_status status() const { return status_; }

 private:
  recurra_status status_;
};

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(recurra_status status, const Parts&... parts) {
  throw Error(status, join(parts...));
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(RECURRA_BAD_VALUE, name, " is null");
  return *pointer;
}

}  // namespace recurra
