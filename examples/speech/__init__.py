"""Trains a speech recogniser on a folder of WAV files: `python -m examples.speech`."""
