"""Send two overlapping 8 kHz mu-law calls to an idle daemon, and print their captions.

pip install torch transformers
python examples/caption_calls.py [RECORDING [RECORDING]]
"""

import io
import subprocess
import sys
import tempfile
import time
from threading import Thread

import soundfile
from scipy.signal import resample_poly
from transcribe import MAX_CHUNK_SECONDS, load_recognizer

import streamseg
from streamseg.demo import CLIP

CALL_COUNT = 2
CALL_START_INTERVAL_SECONDS = 1.5
SAMPLE_RATE = 8000
#: 20 ms, at one byte per sample.
PACKET_BYTES = 160


def encode_as_mulaw(path: str) -> bytes:
    """Return the recording at `path` as raw mono mu-law at `SAMPLE_RATE`."""
    samples, source_rate = soundfile.read(path, always_2d=True)
    narrowband = resample_poly(samples.mean(axis=1), SAMPLE_RATE, source_rate)
    output = io.BytesIO()
    soundfile.write(output, narrowband.clip(-1, 1), SAMPLE_RATE, "ULAW", format="RAW")
    return output.getvalue()


def send_call(endpoint: str, stream: str, audio: bytes, delay_seconds: float) -> None:
    """After `delay_seconds`, send mu-law `audio` in real time, as a telephone gateway does."""
    start_time = time.monotonic() + delay_seconds
    sender = streamseg.Sender(endpoint, stream=stream, sample_rate=SAMPLE_RATE, encoding="mulaw")
    with sender:
        for offset in range(0, len(audio), PACKET_BYTES):
            send_time = start_time + offset / SAMPLE_RATE
            time.sleep(max(0, send_time - time.monotonic()))
            sender.send(audio[offset : offset + PACKET_BYTES])


def caption_calls(calls: dict[str, bytes], accept_endpoint: str, publish_endpoint: str) -> None:
    """Send `calls`, which map stream names to mu-law audio, and print a caption per chunk."""
    recognize_speech = load_recognizer()
    # With `streams`, iteration ends when those calls have ended; without, it continues forever.
    with streamseg.Subscriber(publish_endpoint, streams=calls, audio=True, status=True) as events:
        # The daemon's `idle` event confirms the subscription, so no later event is missed.
        next(events)
        for index, (stream, audio) in enumerate(calls.items()):
            arguments = (accept_endpoint, stream, audio, index * CALL_START_INTERVAL_SECONDS)
            Thread(target=send_call, args=arguments, daemon=True).start()
        for chunk in events.chunks(MAX_CHUNK_SECONDS):
            text = recognize_speech(chunk.samples, chunk.sample_rate)
            print(f"{chunk.stream} {chunk.start:6.2f} {chunk.end:6.2f}  {text}", flush=True)


def main() -> None:
    """Start a daemon, and caption the recordings in the arguments or else the demo clip."""
    default_paths = [str(CLIP)] * CALL_COUNT
    paths = [*sys.argv[1:], *default_paths][:CALL_COUNT]
    calls = {f"call-{number}": encode_as_mulaw(path) for number, path in enumerate(paths, 1)}
    with tempfile.TemporaryDirectory(dir="/tmp") as socket_directory:
        accept_endpoint = f"ipc://{socket_directory}/calls.sock"
        publish_endpoint = f"ipc://{socket_directory}/events.sock"
        command = [sys.executable, "-m", "streamseg"]
        # The first start after an install compiles the engine; do that before any call arrives.
        subprocess.run([*command, "warm-up"], check=True)
        options = ["--accept", accept_endpoint, "--publish", publish_endpoint, "--audio"]
        with subprocess.Popen([*command, "serve", *options]) as daemon:
            try:
                caption_calls(calls, accept_endpoint, publish_endpoint)
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()
