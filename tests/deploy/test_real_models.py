"""Pretrained layers from three packages, against their own runtimes or PyTorch."""

import importlib
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import recurra

SPEECH = Path("/usr/share/asterisk/sounds/en/demo-thanks.wav")


def packaged(package, name):
    """Importing these packages would need their dependencies, and g2p_en would download data."""
    if (spec := find_spec(package)) is None:
        pytest.skip(f"{package} is not installed")
    return Path(spec.origin).parent / name


@pytest.fixture
def example():
    packaged("silero_vad", "data")
    pytest.importorskip("onnx")
    pytest.importorskip("soundfile")
    return importlib.import_module("examples.voice_activity")


@pytest.fixture
def frames(example):
    if not SPEECH.exists():
        pytest.skip("Debian's asterisk-core-sounds-en-wav is not installed")
    return example.read_frames(SPEECH)


def test_silero_example_matches_onnxruntime_on_speech(example, frames, onnxruntime_session, close):
    session = onnxruntime_session(packaged("silero_vad", "data/silero_vad.onnx"))
    state, samples, expected = np.zeros((2, 1, 128), np.float32), np.zeros(64, np.float32), []
    for frame in frames:
        samples = np.concatenate([samples[-64:], frame])
        feeds = {"input": samples[None], "state": state, "sr": np.array(16_000)}
        probability, state = session.run(None, feeds)
        expected.append(probability.item())
    assert min(expected) < 0.1 and max(expected) > 0.9
    close(np.array(list(map(example.Detector(), frames))), np.array(expected))


def test_the_example_reads_any_wav(example, frames, tmp_path, monkeypatch, capsys):
    silence, path = np.zeros(32_000), tmp_path / "padded.wav"
    mono = example.signal.resample_poly(np.concatenate([silence, *frames, silence]), 3, 1)
    monkeypatch.setattr(sys, "argv", ["voice_activity", str(path)])
    for samples, subtype in [
        (np.stack([mono, mono], 1), "FLOAT"),
        (mono, "PCM_U8"),
        (mono, "ULAW"),
    ]:
        example.soundfile.write(path, samples, 48_000, subtype)
        example.main()
        spans = [line.split() for line in capsys.readouterr().out.splitlines()[:-1]]
        assert 2 <= float(spans[0][2]) < 2.5
        assert float(spans[-1][5]) == pytest.approx(2 + frames.size / 16_000, abs=0.5)
    for content in (path.read_bytes()[:30], b"not audio"):
        path.write_bytes(content)
        with pytest.raises(SystemExit, match="cannot run on"):
            example.main()


def test_resemblyzer(draw, close):
    torch = pytest.importorskip("torch")
    # The pinned package's checkpoint predates the format that `weights_only` reads.
    path = packaged("resemblyzer", "pretrained.pt")
    state = torch.load(path, "cpu", weights_only=False)["model_state"]
    layer = torch.nn.LSTM(40, 256, 3, batch_first=True)
    layer.load_state_dict({k.removeprefix("lstm."): v for k, v in state.items() if "lstm" in k})
    model = recurra.freeze(recurra.weights.from_torch(state, prefix="lstm."), batch_first=True)
    mels = draw(2, 160, 40) ** 4
    close(model(mels), layer.double()(torch.tensor(mels).double()), 1e-4)


def test_g2p_en_spells_as_its_own_runtime(monkeypatch, close):
    variables = np.load(packaged("g2p_en", "checkpoint20.npz"))
    for name in ("nltk", "nltk.corpus", "nltk.tokenize", "inflect"):
        monkeypatch.setitem(sys.modules, name, MagicMock())
    theirs = importlib.import_module("g2p_en").G2p()
    kinds = {"weight_ih": "w_ih", "weight_hh": "w_hh", "bias_ih": "b_ih", "bias_hh": "b_hh"}
    encoder, decoder = (
        recurra.freeze({ours: variables[f"{part}_{name}"] for ours, name in kinds.items()})
        for part in ("enc", "dec")
    )
    stream = decoder.stream()
    for word in ("activationist", "recurra", "kernel", "thoroughly"):
        encoded, stream.state = encoder(theirs.encode(word).swapaxes(0, 1))
        own = (variables[f"enc_{name}"] for name in kinds.values())
        close(encoded[:, 0], theirs.gru(theirs.encode(word), len(word) + 1, *own)[0])
        phonemes = ["<s>"]
        while phonemes[-1] != "</s>" and len(phonemes) <= 20:
            h = stream.step(theirs.dec_emb[[theirs.p2idx[phonemes[-1]]]])
            phonemes.append(theirs.idx2p[(h @ theirs.fc_w.T + theirs.fc_b).argmax()])
        assert phonemes[1:-1] == theirs.predict(word) != []
