"""The speech example, on tones that stand for letters."""

import gzip
import sys

import numpy as np
import pytest

pytest.importorskip("torchaudio")
soundfile = pytest.importorskip("soundfile")

from examples.speech import __main__ as speech  # noqa: E402
from examples.speech.data import load  # noqa: E402

PITCHES = {"a": 400, "b": 1100, "é": 2500}


def record(path, text, rate=8000, channels=1, subtype="PCM_16"):
    time = np.arange(rate // 5) / rate
    samples = np.concatenate([0.5 * np.sin(2 * np.pi * PITCHES[c] * time) for c in text])
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.tile(samples[:, None], channels), rate, subtype)


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["speech", *map(str, arguments)])
    speech.main()


def test_reads_any_rate_and_both_kinds_of_transcript(tmp_path):
    record(tmp_path / "one.wav", "ab")
    record(tmp_path / "more" / "take 2.WAV", "ab", rate=44100, channels=2, subtype="PCM_24")
    record(tmp_path / "beep.wav", "a")
    record(tmp_path / "long.wav", "ababab")
    (tmp_path / "one.txt").write_text("\ufeffAh, Bé!\r\n", encoding="utf-8")
    listing = tmp_path / "all.txt.gz"
    listing.write_bytes(
        gzip.compress(b"; title\n\nmore/take 2.wav: A: b [x]\nbeep: (tone)\nlong: a")
    )
    (stereo, mono), left_out = load(tmp_path, listing, longest=1)
    assert (mono.text, stereo.text) == ("ah bé", "a b")
    assert (mono.frames - stereo.frames).abs().mean() < 0.05
    assert left_out == ["beep: no words in its transcript", "long: 1.2 s long"]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [("नमस्ते, दुनिया!", "नमस्ते दुनिया"), ("Don\u2019t", "don't"), ("Cafe\u0301", "café")],
)
def test_marks_and_apostrophes_stay_in_their_words(tmp_path, written, spoken):
    record(tmp_path / "one.wav", "a")
    record(tmp_path / "two.wav", "a")
    (tmp_path / "one.txt").write_text(written, encoding="utf-8")
    (utterance,), left_out = load(tmp_path, None, longest=1)
    assert utterance.text == spoken
    assert left_out == ["two: no two.txt, and no line 'two: ...' in --transcripts"]


def test_learns_the_tones(tmp_path, monkeypatch, capsys):
    for index, text in enumerate(["ab", "ba", "aé", "éb"] * 2):
        record(tmp_path / f"{index}.wav", text)
        (tmp_path / f"{index}.txt").write_text(text, encoding="utf-8")
    run(monkeypatch, tmp_path, "--epochs", 60)
    assert "Held out: character error rate 0.0%" in capsys.readouterr().out


def test_a_bad_folder_is_named(tmp_path, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(monkeypatch, tmp_path)
    assert "fewer than two WAV files" in capsys.readouterr().err
    (tmp_path / "broken.wav").write_text("not audio")
    (tmp_path / "broken.txt").write_text("words")
    with pytest.raises(SystemExit):
        run(monkeypatch, tmp_path)
    assert "broken.wav" in capsys.readouterr().err
