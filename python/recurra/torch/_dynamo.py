"""Lets `torch.compile` trace our subclasses of `nn.RNN`, `nn.LSTM` and `nn.GRU`.

Dynamo refuses every instance of those classes unless `config.allow_rnn` is set, and setting it for
the whole process would make it unroll torch.nn's own modules. So it is set only while Dynamo looks
at one of ours. Importing Dynamo takes a second, so this waits for someone else to do it.
"""

from collections.abc import Callable
from typing import Any

import wrapt


def allow_tracing(module_type: type) -> None:
    def patch(builder: Any) -> None:
        wrap_module: Callable[[Any, Any], Any] = builder.VariableBuilder.wrap_module

        def wrap_our_module(self: Any, value: Any) -> Any:
            if not isinstance(value, module_type):
                return wrap_module(self, value)
            with builder.config.patch(allow_rnn=True):
                return wrap_module(self, value)

        builder.VariableBuilder.wrap_module = wrap_our_module

    wrapt.register_post_import_hook(patch, "torch._dynamo.variables.builder")
