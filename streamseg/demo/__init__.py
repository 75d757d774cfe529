"""The demo clip: synthetic speech, generated with Piper's LJSpeech voice."""

from pathlib import Path

#: Two sentences with a pause between them, mono at 16 kHz.
CLIP = Path(__file__).with_name("demo.flac")
