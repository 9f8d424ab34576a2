"""A stack of recurrent layers, in the form that every converter reads or writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

from recurra import _core
from recurra.weights._gates import Array, namespace, reorder_gates


class Activation(NamedTuple):
    """Its kind is "sigmoid", "tanh", "relu", or "hard_sigmoid": `clip(alpha * x + beta, 0, 1)`."""

    kind: str
    alpha: float = 0.0
    beta: float = 0.0


SIGMOID, TANH, RELU = Activation("sigmoid"), Activation("tanh"), Activation("relu")


@dataclass(frozen=True)
class Architecture:
    """The fields of the C API's `recurra_rnn_desc`, which explains them."""

    cell: str  # "lstm", "gru", "tanh" or "relu"
    input_size: int
    hidden_size: int
    num_layers: int = 1
    direction: str = "forward"  # or "bidirectional" or "reverse"
    projection_size: int = 0
    skip_input: bool = False
    cell_min: float = 0.0
    cell_max: float = 0.0
    # The rest are for inference only. None leaves a cell its usual activation.
    reset_before: bool = False
    peepholes: bool = False
    coupled_gates: bool = False
    clip: float = 0.0
    gate_activation: Activation | None = None
    candidate_activation: Activation | None = None
    output_activation: Activation | None = None

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def state_size(self) -> int:
        return self.projection_size or self.hidden_size

    def shapes(self, layer: int) -> "Entry":
        """The shapes of a layer's arrays; None for those that it cannot have."""
        rows = len(_core.gate_order("torch", self.cell)) * self.hidden_size
        inputs = self.directions * self.state_size if layer else self.input_size
        return Entry(
            weight_ih=None if self.skip_input and not layer else (rows, inputs),
            weight_hh=(rows, self.state_size),
            bias_ih=(rows,),
            bias_hh=(rows,),
            weight_hr=(self.projection_size, self.hidden_size) if self.projection_size else None,
            peephole=(3 * self.hidden_size,) if self.peepholes else None,
        )

    def activations(self) -> tuple[Activation, Activation, Activation]:
        """Those of the gates, the candidate (an RNN's only one), and an LSTM's output."""
        return (
            self.gate_activation or SIGMOID,
            self.candidate_activation or (RELU if self.cell == "relu" else TANH),
            self.output_activation or TANH,
        )

    def with_activations(
        self, gate: Activation, candidate: Activation, output: Activation
    ) -> "Architecture":
        """Records only the unusual ones that this cell has, so that a plain cell stays plain."""
        gated = self.cell in ("lstm", "gru")
        if not gated and candidate in (TANH, RELU):
            return replace(self, cell=candidate.kind)
        return replace(
            self,
            gate_activation=gate if gated and gate != SIGMOID else None,
            candidate_activation=candidate if candidate != TANH else None,
            output_activation=output if self.cell == "lstm" and output != TANH else None,
        )

    def require_only(self, system: str, *supported: str) -> None:
        """Refuses any option that is set and is not among those that `system` supports."""
        for option in fields(self)[3:]:
            value = getattr(self, option.name)
            if value != option.default and option.name not in supported and value not in supported:
                raise _core.ArgumentError(f"{system} has no place for {option.name}={value!r}")


class Entry(NamedTuple):
    """One direction of one layer, in PyTorch's layout. None stands for an absent array."""

    weight_ih: Array
    weight_hh: Array
    bias_ih: Array = None
    bias_hh: Array = None
    weight_hr: Array = None
    peephole: Array = None  # (3 * hidden_size,), for the gates i, f and o

    def reordered(self, cell: str, source: str, target: str) -> "Entry":
        gated = [reorder_gates(array, cell, source, target) for array in self[:4]]
        return Entry._make([*gated, *self[4:]])

    def has_bias(self) -> bool:
        return self.bias_ih is not None or self.bias_hh is not None

    def with_both_biases(self) -> "Entry":
        """Puts zeros in the place of an absent bias."""
        if self.bias_ih is not None and self.bias_hh is not None:
            return self
        zeros = namespace(self.weight_hh).zeros_like(self.weight_hh[:, 0])
        return self._replace(
            bias_ih=zeros if self.bias_ih is None else self.bias_ih,
            bias_hh=zeros if self.bias_hh is None else self.bias_hh,
        )


@dataclass(frozen=True, eq=False)
class Weights:
    """An architecture with its arrays, whose shapes are checked against it."""

    architecture: Architecture
    entries: Sequence[Entry] = field(repr=False)
    """At `layer * directions + direction`."""
    batch_first: bool = False
    """Whether the system that they came from takes (batch, time, input)."""
    flip_output: bool = False
    """Whether that system gives the output's steps from last to first, as Keras can."""

    def __post_init__(self) -> None:
        expected = self.architecture.num_layers * self.architecture.directions
        if len(self.entries) != expected:
            raise _core.ArgumentError(
                f"there are {len(self.entries)} entries; expected {expected}, one for each "
                "direction of each layer"
            )
        for layer, direction, entry in self.located():
            shapes = self.architecture.shapes(layer)
            for name, array, shape in zip(Entry._fields, entry, shapes, strict=True):
                found = None if array is None else tuple(array.shape)
                if found != shape and not (array is None and name.startswith("bias")):
                    raise _core.ArgumentError(
                        f"{name} (layer {layer}{', reverse' if direction else ''}) is "
                        f"{_shape_text(found)}; expected {_shape_text(shape)}"
                    )

    def located(self) -> Iterator[tuple[int, int, Entry]]:
        """Each entry, after its layer and direction."""
        for index, entry in enumerate(self.entries):
            yield *divmod(index, self.architecture.directions), entry

    def has_bias(self) -> bool:
        return any(entry.has_bias() for entry in self.entries)

    def layers(self) -> list["Weights"]:
        """Each layer by itself, for the systems that hold one at a time."""
        whole, count = self.architecture, self.architecture.directions
        first = replace(whole, num_layers=1)
        later = replace(first, input_size=count * whole.state_size, skip_input=False)
        return [
            replace(
                self, architecture=later if at else first, entries=self.entries[at : at + count]
            )
            for at in range(0, len(self.entries), count)
        ]


def join_layers(layers: Sequence[Weights]) -> Weights:
    """One stack, from stacks that each feed the next and that differ only in their input size."""
    first = layers[0]
    if len(layers) > 1 and any(layer.flip_output for layer in layers):
        raise _core.ArgumentError("a layer that flips its output (go_backwards) cannot be stacked")
    for layer in layers[1:]:
        _require_alike("layers", first, layer, "input_size", "num_layers", "skip_input")
    count = sum(layer.architecture.num_layers for layer in layers)
    entries = [entry for layer in layers for entry in layer.entries]
    return replace(
        first, architecture=replace(first.architecture, num_layers=count), entries=entries
    )


def join_directions(forward: Weights, reverse: Weights) -> Weights:
    """One bidirectional layer from two single ones."""
    _require_alike("directions", forward, reverse, "direction")
    architecture = replace(forward.architecture, direction="bidirectional")
    return Weights(architecture, [*forward.entries, *reverse.entries], forward.batch_first)


def activation_of(function: object, package: str) -> Activation:
    """Recognises one of `package`'s own activation functions."""
    known = {a.kind: a for a in (SIGMOID, TANH, RELU, Activation("hard_sigmoid", 1 / 6, 0.5))}
    name = getattr(function, "__name__", repr(function))
    if name not in known or not str(getattr(function, "__module__", "")).startswith(package):
        raise _core.ArgumentError(
            f"the activation {name} is not supported; expected {package}'s {', '.join(known)}"
        )
    return known[name]


def _require_alike(what: str, one: Weights, other: Weights, *free: str) -> None:
    for name, value in vars(one.architecture).items():
        if name not in free and value != (theirs := getattr(other.architecture, name)):
            raise _core.ArgumentError(f"the {what} differ in {name}: {value!r} and {theirs!r}")


def _shape_text(shape: tuple[int, ...] | None) -> str:
    return "absent" if shape is None else str(list(shape))
