"""PyTorch's operators, with torchaudio's loss. Decoding is tried in both usual orders."""

from types import SimpleNamespace

import torch
import torchaudio
from torch import Tensor
from torch.nn.functional import linear

from recurra.bench.suite import Mode, Trial
from recurra.bench.transducer.cases import TransducerCase
from recurra.bench.transducer.problem import BLANK, MAX_SYMBOLS_PER_FRAME, TransducerProblem
from recurra.bench.transducer.torch_trials import decoding_trial, training_trial


def settings(case: TransducerCase, mode: Mode) -> list[str]:
    if case.operation != "decode":
        return ["eager"]
    return ["frame loop"] if case.batch == 1 else ["label loop", "frame loop"]


def prepare(problem: TransducerProblem, mode: Mode, setting: str, threads: int) -> Trial:
    torch.set_num_threads(threads)
    if problem.case.operation == "decode":
        return decoding_trial(problem, _label_loop if setting == "label loop" else _frame_loop)
    forwards = {
        "fused": lambda x: _loss(linear(_joint(x), x.weight, x.bias), x),
        "loss": lambda x: _loss(x.logits, x),
        "joint": _joint,
    }
    return training_trial(problem, forwards[problem.case.operation])


def _joint(x: SimpleNamespace) -> Tensor:
    return torch.add(x.encoded[:, :, None], x.predicted[:, None]).relu_()


def _loss(logits: Tensor, x: SimpleNamespace) -> Tensor:
    loss = torchaudio.functional.rnnt_loss
    losses: Tensor = loss(logits, x.targets, x.frames, x.labels, BLANK, reduction="none")
    return losses


def _choose(x: SimpleNamespace, frames: Tensor, predicted: Tensor) -> Tensor:
    return linear((frames + predicted).relu_(), x.weight, x.bias).argmax(1)


def _predict(x: SimpleNamespace, tokens: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """A state is the predictor's output, h and c."""
    h, c = x.cell(x.embedding[tokens], state[1:] or None)
    return x.projection(h), h, c


def _without_blanks(steps: list[Tensor]) -> list[list[int]]:
    return [[token for token in row if token != BLANK] for row in torch.stack(steps, 1).tolist()]


def _frame_loop(x: SimpleNamespace) -> list[list[int]]:
    """All utterances take each frame together."""
    steps = [torch.full((len(x.encoded),), BLANK)]
    state = _predict(x, steps[0], ())
    for t, frames in enumerate(x.encoded.unbind(1)):
        emits = t < x.frames
        for _ in range(MAX_SYMBOLS_PER_FRAME):
            tokens = _choose(x, frames, state[0])
            emits = emits & (tokens != BLANK)
            if not emits.any():
                break
            steps.append(tokens.where(emits, BLANK))
            pairs = zip(_predict(x, tokens, state), state, strict=True)
            state = tuple(new.where(emits[:, None], old) for new, old in pairs)
    return _without_blanks(steps)


def _label_loop(x: SimpleNamespace) -> list[list[int]]:
    """Each utterance skips its own blanks, and then all step the predictor together."""
    rows = torch.arange(len(x.encoded))
    steps = [torch.full_like(rows, BLANK)]
    time, symbols = torch.zeros_like(rows), torch.zeros_like(rows)
    state: tuple[Tensor, ...] = ()
    while (searching := time < x.frames).any():
        state = _predict(x, steps[-1], state)
        tokens = torch.full_like(rows, BLANK)
        while searching.any():
            frames = x.encoded[rows, time.clamp(max=x.encoded.shape[1] - 1)]
            tokens = _choose(x, frames, state[0]).where(searching, tokens)
            searching = searching & (tokens == BLANK)
            time, symbols = time + searching, symbols.masked_fill(searching, 0)
            searching = searching & (time < x.frames)
        steps.append(tokens)
        symbols = (symbols + 1) % MAX_SYMBOLS_PER_FRAME
        time = time + (symbols == 0)
    return _without_blanks(steps)
