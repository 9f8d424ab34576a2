"""Finds the speech in a WAV file, one 32 ms frame at a time, with Silero's pretrained detector.

    pip install onnx scipy soundfile && pip install --no-deps silero-vad==6.3
    python -m examples.voice_activity recording.wav

The LSTM is a Recurra stream. The small convolutions around it are NumPy's.
"""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import recurra.onnx
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from recurra.frozen import Array
from scipy import signal, special

RATE, FRAME, CONTEXT = 16_000, 512, 64
STARTS_ABOVE, ENDS_BELOW = 0.5, 0.35


class Detector:
    """Gives each frame's probability of speech, in order."""

    def __init__(self) -> None:
        package = find_spec("silero_vad")
        if package is None or package.origin is None:
            raise FileNotFoundError("the weights need: pip install --no-deps silero-vad==6.3")
        model = onnx.load(Path(package.origin).parent / "data" / "silero_vad_16k_sequence.onnx")
        self._weights = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
        (lstm,) = recurra.onnx.load(model).values()
        self._stream = lstm.stream()
        self._context: Array = np.zeros(CONTEXT, np.float32)

    def __call__(self, frame: Array) -> float:
        samples = np.concatenate([self._context, frame])
        self._context = samples[-CONTEXT:]
        hidden = self._stream.step(self._features(samples))[0]
        weight, bias = self._weights["output.weight"].ravel(), self._weights["output.bias"][0]
        return float(special.expit(np.maximum(hidden, 0) @ weight + bias))

    def _features(self, samples: Array) -> Array:
        windows = sliding_window_view(np.pad(samples, (0, CONTEXT), "reflect"), 256)[::128]
        spectrum = windows @ self._weights["stft.forward_basis_buffer"][:, 0].T
        x: Array = np.hypot(*np.split(spectrum, 2, axis=1))
        for index, stride in enumerate((1, 2, 2, 1)):
            weight, bias = (self._weights[f"encoder.{index}.{kind}"] for kind in ("weight", "bias"))
            patches = sliding_window_view(np.pad(x, ((1, 1), (0, 0))), 3, axis=0)[::stride]
            x = np.maximum(np.tensordot(patches, weight, ((1, 2), (1, 2))) + bias, 0)
        return x


def read_frames(path: Path) -> Array:
    """Mono, at 16 kHz, with silence to fill the last frame."""
    with path.open("rb") as file:  # libsndfile would not say why a file cannot be opened.
        samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    mono = signal.resample_poly(samples.mean(1), RATE, rate)
    frames: Array = np.pad(mono, (0, -len(mono) % FRAME)).astype(np.float32).reshape(-1, FRAME)
    return frames


def speech_spans(probabilities: Iterable[float]) -> Iterator[tuple[float, float]]:
    """In seconds, each as soon as it ends."""
    start, now = None, 0.0
    for probability in probabilities:
        if start is None and probability > STARTS_ABOVE:
            start = now
        elif start is not None and probability < ENDS_BELOW:
            yield start, now
            start = None
        now += FRAME / RATE
    if start is not None:
        yield start, now


def main() -> None:
    parser = argparse.ArgumentParser(description="Lists the spans of speech in a WAV file.")
    parser.add_argument("wav", type=Path)
    path = parser.parse_args().wav
    try:
        frames, detector = read_frames(path), Detector()
    except (OSError, soundfile.SoundFileError) as error:
        sys.exit(f"cannot run on {path}: {error}")
    begin = time.perf_counter()
    for start, end in speech_spans(map(detector, frames)):
        print(f"speech from {start:7.2f} s to {end:7.2f} s")
    print(f"{frames.size / RATE:.1f} s of audio in {time.perf_counter() - begin:.2f} s")


if __name__ == "__main__":
    main()
