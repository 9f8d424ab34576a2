// The boundary between C callers and code that throws.
#pragma once

#include <exception>

#include "core/error.h"

namespace recurra {

recurra_status record_failure(recurra_status status, const char* message) noexcept;

template <class Body>
recurra_status guarded(Body&& body) noexcept {
  try {
    body();
    return RECURRA_OK;
  } catch (const Error& error) {
    return record_failure(error.status(), error.what());
  } catch (const std::exception& error) {
    return record_failure(RECURRA_INTERNAL_ERROR, error.what());
  }
}

inline const recurra_context& or_default(const recurra_context* context) {
  static constexpr recurra_context kDefault{};
  return context == nullptr ? kDefault : *context;
}

}  // namespace recurra
