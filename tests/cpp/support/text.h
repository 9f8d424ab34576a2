// Joins values into a failure message.
#pragma once

#include <ostream>
#include <sstream>
#include <string>
#include <vector>

namespace recurra::test {

template <class T>
std::ostream& operator<<(std::ostream& out, const std::vector<T>& items) {
  out << '[';
  for (const T& item : items) out << (&item == items.data() ? "" : ", ") << item;
  return out << ']';
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.precision(10);
  (out << ... << parts);
  return out.str();
}

}  // namespace recurra::test
