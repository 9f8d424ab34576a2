"""Pronounces words and counts the errors."""

from collections.abc import Mapping, Sequence

from examples.pronunciation.data import Lexicon, Pronunciation, encode_words
from examples.pronunciation.model import Pronouncer

BATCH_SIZE = 512


def pronounce(model: Pronouncer, words: Sequence[str]) -> dict[str, Pronunciation]:
    model.eval()
    guesses: list[Pronunciation] = []
    for start in range(0, len(words), BATCH_SIZE):
        guesses += model.pronounce(*encode_words(words[start : start + BATCH_SIZE]))
    return dict(zip(words, guesses, strict=True))


def edit_distance(first: Pronunciation, second: Pronunciation) -> int:
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        above, row = row, [i]
        for j, b in enumerate(second):
            row.append(min(above[j] + (a != b), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def closest(guess: Pronunciation, variants: Sequence[Pronunciation]) -> Pronunciation:
    return min(variants, key=lambda variant: edit_distance(guess, variant))


def error_rates(guesses: Mapping[str, Pronunciation], lexicon: Lexicon) -> tuple[float, float]:
    """The phoneme and the word error rate, each word against its closest listed pronunciation."""
    pairs = [(guess, closest(guess, lexicon[word])) for word, guess in guesses.items()]
    edits = [edit_distance(guess, truth) for guess, truth in pairs]
    return sum(edits) / sum(len(truth) for _, truth in pairs), sum(map(bool, edits)) / len(edits)
