"""Trains a model that turns English spellings into phonemes: `python -m examples.pronunciation`."""
