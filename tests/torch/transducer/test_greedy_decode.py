"""`rnnt_greedy_decode`, against a plain Python loop."""

from dataclasses import dataclass

import pytest
import recurra.torch as rt
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune
from transducer_reference import ACTIVATIONS

RNNS = {
    "lstm": lambda: nn.LSTM(11, 35),
    "gru": lambda: nn.GRU(11, 35, num_layers=2, bias=False),
    "projected": lambda: nn.LSTM(11, 40, num_layers=2, proj_size=35),
    "ours": lambda: rt.LSTM(11, 35, cell_clamp=0.3),
    "relu": lambda: nn.RNN(11, 35, nonlinearity="relu"),
    "cell": lambda: nn.GRUCell(11, 35),
    "none": lambda: None,
}


@dataclass
class Model:
    embedding: nn.Embedding
    rnn: nn.Module | None
    projection: nn.Linear | None
    output: nn.Linear
    blank: int
    activation: str = "relu"

    def decode(self, encoded, lengths=None, **options):
        layers = (self.embedding, self.rnn, self.output.weight, self.output.bias)
        own = {"blank": self.blank, "projection": self.projection, "activation": self.activation}
        return rt.rnnt_greedy_decode(encoded, lengths, *layers, **own | options)

    def to(self, dtype):
        for module in (self.embedding, self.rnn, self.projection, self.output):
            if module is not None:
                module.to(dtype)
        return self

    def predict(self, token, state):
        x = self.embedding(torch.tensor([max(token, 0)])) * (token >= 0)
        if isinstance(self.rnn, nn.RNNCellBase):
            x = state = self.rnn(x, state)
        elif self.rnn is not None:
            x, state = self.rnn(x, state)
        return (self.projection(x) if self.projection else x)[0], state

    @torch.no_grad()
    def loop(self, frames, cap=10, start=None):
        """One utterance's tokens, each with its frame."""
        emitted = []
        predicted, state = self.predict(self.blank if start is None else start, None)
        for t, frame in enumerate(frames):
            for _ in range(cap):
                token = self.output(ACTIVATIONS[self.activation](frame + predicted)).argmax().item()
                if token == self.blank:
                    break
                emitted.append((token, t))
                predicted, state = self.predict(token, state)
        return emitted


def make_model(rnn="lstm", width=35, vocabulary=45, blank=0, **options):
    recurrent = RNNS[rnn]()
    embedding = nn.Embedding(vocabulary, 11 if recurrent else 35)
    model = Model(
        embedding,
        recurrent,
        None if width == 35 else nn.Linear(35, width),
        nn.Linear(width, vocabulary),
        blank,
        **options,
    )
    model.output.bias.data[blank] += 0.9  # So that about half the choices are blanks.
    return model.to(torch.float64)


def emissions(decoded):
    rows = zip(decoded.tolist(), decoded.frames.tolist(), strict=True)
    return [list(zip(tokens, frames, strict=False)) for tokens, frames in rows]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    lengths=st.lists(st.integers(0, 20), min_size=1, max_size=5),
    rnn=st.sampled_from(list(RNNS)),
    width=st.sampled_from([35, 18]),
    blank=st.sampled_from([0, 20, 44]),
    activation=st.sampled_from(list(ACTIVATIONS)),
    cap=st.integers(1, 3),
    start=st.sampled_from([None, -1, 3]),
)
def test_gives_the_loops_tokens(lengths, rnn, width, blank, activation, cap, start):
    torch.manual_seed(0)
    model = make_model(rnn, width, blank=blank, activation=activation)
    encoded = torch.randn(len(lengths), max(lengths) + 1, width, dtype=torch.float64)
    encoded[torch.arange(encoded.shape[1]) >= torch.tensor(lengths)[:, None]] = torch.nan
    decoded = model.decode(encoded, lengths, max_symbols_per_frame=cap, start_token=start)
    pairs = zip(encoded, lengths, strict=True)
    assert emissions(decoded) == [model.loop(row[:count], cap, start) for row, count in pairs]
    past_end = torch.arange(decoded.tokens.shape[1]) >= decoded.lengths[:, None]
    assert torch.equal(decoded.tokens == -1, past_end)
    assert torch.equal(decoded.frames == -1, past_end)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_types_compute_in_float32(dtype):
    model, encoded = make_model(width=18).to(dtype), torch.randn(3, 20, 18).to(dtype)
    decoded = model.decode(encoded)
    assert decoded.state.h.dtype == torch.float32
    expected = [model.to(torch.float64).loop(row) for row in encoded.double()]
    assert emissions(decoded) == expected
    assert all(0 < len({frame for _, frame in each}) < 20 for each in expected)


@pytest.mark.parametrize("rnn", ["projected", "gru", "none"])
def test_state_carries_across_chunks(rnn):
    model, encoded = make_model(rnn), torch.randn(200, 21, 35, dtype=torch.float64)
    lengths = torch.randint(22, (200,))
    pieces, state, first = [[] for _ in encoded], None, 0
    for chunk in encoded.split([0, 1, 7, 0, 13], dim=1):
        decoded = model.decode(chunk, (lengths - first).clamp(0, chunk.shape[1]), state=state)
        for piece, more in zip(pieces, emissions(decoded), strict=True):
            piece += [(token, first + frame) for token, frame in more]
        state, first = decoded.state, first + chunk.shape[1]
    whole = model.decode(encoded, lengths)
    assert pieces == emissions(whole)
    assert pieces[-1] == model.loop(encoded[-1, : lengths[-1]])
    torch.testing.assert_close(state, whole.state)


def test_ties_and_nan_choose_as_argmax_does():
    model, encoded = make_model(blank=44), torch.zeros(1, 2, 35, dtype=torch.float64)
    model.output.weight.data.zero_()
    model.output.bias.data[[7, 30]] = 5
    assert model.decode(encoded, max_symbols_per_frame=2).tolist() == [[7] * 4]
    model.output.bias.data[[33, 40]] = torch.nan
    assert model.decode(encoded, max_symbols_per_frame=1, blank=-1).tolist() == [[33] * 2]


def test_uses_the_current_pruned_weights():
    model, encoded = make_model(), torch.randn(1, 12, 35, dtype=torch.float64)
    prune.random_unstructured(model.rnn, "weight_ih_l0", 0.5)
    model.rnn.weight_ih_l0_orig.data.normal_()
    assert emissions(model.decode(encoded)) == [model.loop(encoded[0])]


def test_inside_a_compiled_function_and_under_autocast():
    model, encoded = make_model().to(torch.float32), torch.randn(2, 9, 35).bfloat16()
    expected = model.decode(encoded.float()).tolist()
    with torch.autocast("cpu"):
        assert torch.compile(model.decode, backend="eager")(encoded).tolist() == expected


def test_an_empty_batch():
    decoded = make_model().decode(torch.zeros(0, 4, 35, dtype=torch.float64))
    assert (decoded.tolist(), decoded.state.h.shape) == ([], (1, 0, 35))


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        ({}, {"lengths": [4, 5]}, "utterance 1 has 5 in the frame lengths"),
        ({}, {"max_symbols_per_frame": 0}, "max_symbols_per_frame is 0"),
        ({}, {"max_symbols_per_frame": None}, "max_symbols_per_frame cannot be None"),
        ({}, {"start_token": 45}, "start_token is 45"),
        ({}, {"state": (torch.zeros(2, 35).double(),)}, "state.h is missing"),
        ({}, {"state": (torch.zeros(3, 35).double(),)}, r"state.predicted is \[3, 35\]"),
        ({"embedding": nn.Embedding(44, 11)}, {}, "embedding has 44 rows"),
        ({"embedding": nn.Embedding(45, 12)}, {}, r"embedding is \[45, 12\]"),
        ({"rnn": nn.LSTM(11, 35, bidirectional=True)}, {}, "reverse direction"),
        ({"rnn": nn.LSTM(11, 36)}, {}, "predictor's width is 36"),
        ({"rnn": nn.Linear(11, 35)}, {}, "rnn is a Linear"),
        ({"projection": nn.Tanh()}, {}, "projection is a Tanh"),
    ],
)
def test_bad_arguments_are_named(parts, options, message):
    model = make_model()
    vars(model).update(parts)
    with pytest.raises(rt.ArgumentError, match=message):
        model.to(torch.float64).decode(torch.zeros(2, 4, 35, dtype=torch.float64), **options)


def test_a_subclass_with_its_own_forward_is_not_taken_for_its_base():
    class ScaledEmbedding(nn.Embedding):
        def forward(self, tokens):
            return super().forward(tokens) * 30

    class ScaledLinear(nn.Linear):
        def forward(self, x):
            return super().forward(x) * 30

    torch.manual_seed(0)
    encoded, weight, embedding = torch.randn(2, 9, 8), torch.randn(6, 8), ScaledEmbedding(6, 8)

    def decode(table, **options):
        return rt.rnnt_greedy_decode(encoded, None, table, None, weight, None, blank=0, **options)

    assert decode(embedding).tolist() == decode(embedding.weight * 30).tolist()
    assert decode(embedding).tolist() != decode(embedding.weight).tolist()
    with pytest.raises(TypeError, match="projection is a ScaledLinear"):
        decode(embedding, projection=ScaledLinear(8, 8))
