// Options that Python gives by name.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "errors.h"
#include "recurra/rnn.h"

namespace recurra::python {

template <class Value>
Value choose(const char* argument, std::string_view given,
             std::initializer_list<std::pair<std::string_view, Value>> choices) {
  for (const auto& [name, value] : choices) {
    if (name == given) return value;
  }
  std::string message = std::string(argument) + " is '" + std::string(given) + "'; expected one of";
  for (const auto& choice : choices) message.append(" '").append(choice.first).append("'");
  throw Refusal(RECURRA_BAD_VALUE, message);
}

inline recurra_cell cell_named(std::string_view name) {
  return choose<recurra_cell>("cell", name,
                              {{"lstm", RECURRA_LSTM},
                               {"gru", RECURRA_GRU},
                               {"tanh", RECURRA_RNN_TANH},
                               {"relu", RECURRA_RNN_RELU}});
}

}  // namespace recurra::python
