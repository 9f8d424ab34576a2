#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "recurra/base.h"

namespace recurra::test {

// Checks a call's status, and that the message which it left holds `words`.
inline testing::AssertionResult refused(recurra_status status, recurra_status expected,
                                        std::string_view words) {
  if (status == RECURRA_OK) return testing::AssertionFailure() << "accepted; expected: " << words;
  const std::string_view message = recurra_last_error();
  if (status == expected && message.find(words) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << recurra_status_name(status) << " \"" << message << "\"; expected "
         << recurra_status_name(expected) << " with \"" << words << '"';
}

}  // namespace recurra::test
