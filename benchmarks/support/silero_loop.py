"""The baseline process of `benchmarks.service`: the default microphone into Silero VAD."""

import numpy as np
import sounddevice

from benchmarks.support.detection import CHUNK_SAMPLES
from benchmarks.support.silero import CONTEXT_SAMPLES, SileroModel
from streamseg.engine.grid import SAMPLE_RATE


def main() -> None:
    """Print "ready" once the microphone is open, then process it until the process is killed."""
    model = SileroModel()
    window = np.zeros((1, CONTEXT_SAMPLES + CHUNK_SAMPLES), np.float32)
    with sounddevice.InputStream(SAMPLE_RATE, CHUNK_SAMPLES, channels=1) as stream:
        print("ready", flush=True)
        while True:
            chunk, _ = stream.read(CHUNK_SAMPLES)
            window = np.hstack((window[:, -CONTEXT_SAMPLES:], chunk.T))
            model.process_window(window)


if __name__ == "__main__":
    main()
