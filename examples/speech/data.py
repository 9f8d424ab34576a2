"""Recordings and their transcripts."""

import gzip
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import soundfile
import torch
import torchaudio
from torch import Tensor

RATE = 8000
BANDS = 40
STACKED = 4
"""Spectra, 10 ms apart, in one frame."""


@dataclass(frozen=True)
class Utterance:
    name: str
    frames: Tensor
    text: str


def load(folder: Path, listing: Path | None, longest: float) -> tuple[list[Utterance], list[str]]:
    """The utterances, and a reason for each file that is left out."""
    listed = _read_listing(listing) if listing else {}
    spectra = torchaudio.transforms.MelSpectrogram(
        RATE, n_fft=256, hop_length=RATE // 100, n_mels=BANDS, pad_mode="constant"
    )
    utterances, left_out = [], []
    for path in sorted(each for each in folder.rglob("*") if each.suffix.lower() == ".wav"):
        name = path.relative_to(folder).with_suffix("").as_posix()
        beside = path.with_suffix(".txt")
        text = _spoken(listed.get(name) or (_read_text(beside) if beside.exists() else ""))
        if name not in listed and not beside.exists():
            left_out.append(f"{name}: no {beside.name}, and no line '{name}: ...' in --transcripts")
        elif not text:
            left_out.append(f"{name}: no words in its transcript")
        elif not 0.1 <= (seconds := soundfile.info(path).duration) <= longest:
            left_out.append(f"{name}: {seconds:.1f} s long")
        else:
            utterances.append(Utterance(name, _frames(path, spectra), text))
    return utterances, left_out


def _read_text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            return str(file.read())
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def _read_listing(path: Path) -> dict[str, str]:
    """Lines of `name: text`, where the name is a path inside the folder, with or without .wav."""
    pairs = (line.partition(":") for line in _read_text(path).splitlines())
    return {re.sub(r"(?i)\.wav$", "", name.strip()): text for name, _, text in pairs}


def _spoken(text: str) -> str:
    """In lower case, without punctuation or the remarks that transcripts put in brackets."""
    text = re.sub(r"\[.*?\]|\(.*?\)|<.*?>", " ", text.lower().replace("\u2019", "'"))
    # `\w` would lose the marks, which are the vowels of Hindi and Thai.
    kept = (c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return unicodedata.normalize("NFC", " ".join("".join(kept).split()))


def _frames(path: Path, spectra: torch.nn.Module) -> Tensor:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    mono = torchaudio.functional.resample(torch.from_numpy(samples).mean(1), rate, RATE)
    bands: Tensor = (spectra(mono).T + 1e-4).log()
    bands = (bands - bands.mean()) / (bands.std() + 1e-4)
    return bands[: len(bands) // STACKED * STACKED].reshape(-1, STACKED * BANDS)
