"""CPU time and delay of streamseg's resampler, beside PyAV's."""

from collections.abc import Callable, Iterator
from functools import partial

import av
import numpy as np

from benchmarks.support.tables import Row, print_table
from benchmarks.support.timing import measure_time
from streamseg.arrays import Float32Array
from streamseg.engine.grid import SAMPLE_RATE
from streamseg.engine.resampling import Resampler

SOURCE_RATES = (8000, 44_100, 48_000)
AUDIO_SECONDS = 10
LIVE_BLOCKS_PER_SECOND = 50
FILE_BLOCK_SECONDS = 2
ROUND_COUNT = 5


class PyAVResampler:
    """FFmpeg's resampler, from `sample_rate` to 16 kHz, with the interface of `Resampler`."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)

    def feed(self, samples: Float32Array) -> Float32Array:
        """Return the output samples that are available after the mono `samples`."""
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = self._sample_rate
        (output_frame,) = self._resampler.resample(frame)
        output: Float32Array = output_frame.to_ndarray()[0]
        return output


type ResamplerFactory = Callable[[], Resampler | PyAVResampler]


def resample_blocks(create_resampler: ResamplerFactory, blocks: Float32Array) -> list[int]:
    """Feed each row of `blocks` to one new resampler, and return the output lengths."""
    resampler = create_resampler()
    return [len(resampler.feed(block)) for block in blocks]


def measure_cpu_cost(create_resampler: ResamplerFactory, blocks: Float32Array) -> int:
    """Return the CPU microseconds per second of audio. The minimum excludes compilation."""
    workload = partial(resample_blocks, create_resampler, blocks)
    cpu_seconds = min(measure_time(workload) for _ in range(ROUND_COUNT))
    return round(1e6 * cpu_seconds / AUDIO_SECONDS)


def measure_delay_range(create_resampler: ResamplerFactory, live_blocks: Float32Array) -> str:
    """Format the minimum and maximum milliseconds by which the output trails the input."""
    output_lengths = np.array(resample_blocks(create_resampler, live_blocks))
    pending_samples = np.cumsum(SAMPLE_RATE // LIVE_BLOCKS_PER_SECOND - output_lengths)
    delays_ms = 1000 * pending_samples / SAMPLE_RATE
    return f"{delays_ms.min():.2f} to {delays_ms.max():.2f}"


def generate_rows() -> Iterator[Row]:
    """Yield a row for each source rate and resampler."""
    rng = np.random.default_rng(0)
    for sample_rate in SOURCE_RATES:
        samples = rng.standard_normal(AUDIO_SECONDS * sample_rate, np.float32)
        live_blocks = samples.reshape(-1, sample_rate // LIVE_BLOCKS_PER_SECOND)
        file_blocks = samples.reshape(-1, FILE_BLOCK_SECONDS * sample_rate)
        factories: dict[str, ResamplerFactory] = {
            "streamseg": partial(Resampler, sample_rate),
            "PyAV": partial(PyAVResampler, sample_rate),
        }
        for name, create_resampler in factories.items():
            yield [
                sample_rate,
                name,
                measure_cpu_cost(create_resampler, live_blocks),
                measure_cpu_cost(create_resampler, file_blocks),
                measure_delay_range(create_resampler, live_blocks),
            ]


def main() -> None:
    """Print the table."""
    header = ["Rate", "Resampler", "20 ms blocks", "2 s blocks", "Delay, ms"]
    print_table("Resampling: CPU µs per second of audio", header, generate_rows())


if __name__ == "__main__":
    main()
