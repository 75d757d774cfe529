"""Print live captions: transcribe chunks that end at word boundaries with wav2vec2.

pip install torch transformers
streamseg serve --audio &
python examples/transcribe.py [ENDPOINT]
"""

import sys
from collections.abc import Callable
from importlib import import_module

import numpy as np
from scipy.signal import resample_poly

import streamseg

MODEL_NAME = "facebook/wav2vec2-base-960h"
MODEL_SAMPLE_RATE = 16_000
#: Silence on both sides of a chunk keeps the model from dropping its first or last phone.
PADDING_SAMPLES = MODEL_SAMPLE_RATE // 10
MAX_CHUNK_SECONDS = 3.0

type Recognizer = Callable[[np.ndarray, int], str]


def load_recognizer() -> Recognizer:
    """Return a function that transcribes mono samples, given their sample rate in Hz."""
    # Imported dynamically, so that this file type-checks with or without transformers.
    transformers = import_module("transformers")
    processor = transformers.Wav2Vec2Processor.from_pretrained(MODEL_NAME)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL_NAME, use_safetensors=True)
    model.requires_grad_(False)

    def recognize_speech(samples: np.ndarray, sample_rate: int) -> str:
        audio = np.pad(resample_poly(samples, MODEL_SAMPLE_RATE, sample_rate), PADDING_SAMPLES)
        inputs = processor(audio, sampling_rate=MODEL_SAMPLE_RATE, return_tensors="pt")
        token_ids = model(inputs.input_values).logits.argmax(-1)
        text: str = processor.batch_decode(token_ids)[0]
        return text.lower()

    return recognize_speech


def main() -> None:
    """Print each chunk's times and text, and warn on stderr about lag or lost audio."""
    recognize_speech = load_recognizer()
    with streamseg.Subscriber(sys.argv[1:], tiers=["speech", "word"], audio=True) as events:
        for chunk in events.chunks(MAX_CHUNK_SECONDS):
            text = recognize_speech(chunk.samples, chunk.sample_rate)
            print(f"{chunk.start:8.2f} {chunk.end:8.2f}  {text}", flush=True)
            if chunk.lag > MAX_CHUNK_SECONDS or chunk.lost:
                print(f"{chunk.lag:.1f} s behind, {chunk.lost:.1f} s lost", file=sys.stderr)


if __name__ == "__main__":
    main()
