"""Word error rates of two speech recognizers on one long stream, by how it is cut into chunks.

Requires `transformers`, and downloads both recognizers.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.support import datasets, silero
from benchmarks.support.datasets import Clip
from benchmarks.support.detection import CHUNK_SECONDS
from benchmarks.support.tables import Row, print_table
from examples.transcribe import Recognizer, load_recognizer
from streamseg import Chunker
from streamseg.annotations.intervals import Interval, merge_intervals
from streamseg.arrays import Float32Array, Float64Array
from streamseg.engine.grid import SAMPLE_RATE

MAX_CHUNK_LENGTHS_SECONDS = (1.5, 3)
FEED_BLOCK_SAMPLES = SAMPLE_RATE // 50
#: Silero's rule splits an utterance that is too long at its last silence of this many chunks.
SILERO_MIN_SILENCE_CHUNKS = 3
SILERO_MIN_SPEECH_SECONDS = 0.25
WHISPER_MODEL = "openai/whisper-tiny"
#: Whisper pads every chunk to 30 s, which is slow, so it transcribes only the first sentences.
WHISPER_SENTENCE_COUNT = 20
#: Twice the fastest speech rate. The limit stops Whisper when it repeats itself indefinitely.
MAX_TOKENS_PER_SECOND = 10


class Cut(NamedTuple):
    """One chunk of the stream, in seconds."""

    start: float
    end: float
    #: The audio that has been consumed when the chunk is available to the recognizer.
    emit_time: float


def load_whisper() -> Recognizer:
    """Return a function that transcribes English as lowercase words with no punctuation."""
    # No extra installs this library, so the module must be importable without it.
    import transformers

    processor = transformers.WhisperProcessor.from_pretrained(WHISPER_MODEL)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        WHISPER_MODEL, use_safetensors=True
    )

    def transcribe_samples(samples: Float32Array, sample_rate: int) -> str:
        features = processor(samples, sampling_rate=sample_rate, return_tensors="pt").input_features
        max_tokens = math.ceil(MAX_TOKENS_PER_SECOND * len(samples) / sample_rate) + 2
        tokens = model.generate(features, language="en", max_new_tokens=max_tokens)
        text = processor.batch_decode(tokens, skip_special_tokens=True)[0]
        return re.sub(r"[^\w']+", " ", text.lower())

    return transcribe_samples


def cut_between_sentences() -> list[Cut]:
    """Return the true sentences of `datasets.build_timit_stream`."""
    durations = [clip.duration for clip in datasets.shuffle_clips(datasets.load_dataset("timit"))]
    boundaries = itertools.accumulate(durations, initial=0.0)
    return [Cut(start, end, end) for start, end in itertools.pairwise(boundaries)]


def cut_at_fixed_intervals(clip: Clip, max_length: float) -> Iterator[Cut]:
    """Yield consecutive chunks of `max_length` seconds."""
    for index in range(math.ceil(clip.duration / max_length)):
        end = (index + 1) * max_length
        yield Cut(index * max_length, end, end)


def find_silero_utterances(probabilities: list[float]) -> list[Interval]:
    """Threshold with Silero's hysteresis, pad each speech chunk, and bridge its default pause."""
    speech_chunks = []
    is_speech = False
    for index, probability in enumerate(probabilities):
        threshold = silero.END_THRESHOLD if is_speech else silero.START_THRESHOLD
        is_speech = probability >= threshold
        if is_speech:
            start = max(0.0, index * CHUNK_SECONDS - silero.DEFAULT_PADDING_SECONDS)
            end = (index + 1) * CHUNK_SECONDS + silero.DEFAULT_PADDING_SECONDS
            speech_chunks.append(Interval(start, end))
    return merge_intervals(speech_chunks, max_gap_seconds=silero.DEFAULT_PAUSE_SECONDS)


def find_silero_silences(probabilities: list[float]) -> Float64Array:
    """Return the centre, in seconds, of each run of `SILERO_MIN_SILENCE_CHUNKS` silent chunks."""
    is_silent = np.array(probabilities) < silero.END_THRESHOLD
    silent_counts = np.convolve(is_silent, np.ones(SILERO_MIN_SILENCE_CHUNKS), "same")
    return (np.flatnonzero(silent_counts == SILERO_MIN_SILENCE_CHUNKS) + 0.5) * CHUNK_SECONDS


def cut_with_silero(clip: Clip, max_length: float) -> Iterator[Cut]:
    """Yield Silero VAD's utterances, split at their last silence within `max_length` seconds."""
    probabilities = silero.SileroModel().compute_probabilities(clip.samples)
    silences = find_silero_silences(probabilities)
    for start, end, _ in find_silero_utterances(probabilities):
        while end - start > max_length:
            max_end = start + max_length
            candidates = silences[
                (start + SILERO_MIN_SPEECH_SECONDS < silences) & (silences < max_end)
            ]
            split_time = candidates[-1] if len(candidates) else max_end
            yield Cut(start, split_time, max_end)
            start = split_time
        yield Cut(start, end, end + silero.DEFAULT_PAUSE_SECONDS)


def cut_with_chunker(clip: Clip, max_length: float) -> Iterator[Cut]:
    """Yield the chunks of streamseg's `Chunker`, which cuts at word boundaries."""
    chunker = Chunker(SAMPLE_RATE, max_length)
    blocks = datasets.split_into_blocks(clip.samples, FEED_BLOCK_SAMPLES)
    for block_count, block in enumerate(blocks, start=1):
        for chunk in chunker.feed(block):
            yield Cut(chunk.start, chunk.end, block_count * FEED_BLOCK_SAMPLES / SAMPLE_RATE)
    for chunk in chunker.finish():
        yield Cut(chunk.start, chunk.end, clip.duration)


CUT_METHODS: dict[str, Callable[[Clip, float], Iterator[Cut]]] = {
    "Fixed": cut_at_fixed_intervals,
    "Silero VAD": cut_with_silero,
    "streamseg": cut_with_chunker,
}


def compute_edit_distance(reference: list[str], hypothesis: list[str]) -> int:
    """Return the Levenshtein distance between two sequences of words."""
    row = list(range(len(hypothesis) + 1))
    for reference_count, reference_word in enumerate(reference, start=1):
        previous_row = row
        row = [reference_count]
        for index, hypothesis_word in enumerate(hypothesis):
            substitution = previous_row[index] + (reference_word != hypothesis_word)
            deletion = previous_row[index + 1] + 1
            insertion = row[-1] + 1
            row.append(min(substitution, deletion, insertion))
    return row[-1]


def measure_word_error_rate(
    transcribe: Recognizer, clip: Clip, cuts: list[Cut], end_time: float
) -> float:
    """Transcribe each chunk separately, and score the first `end_time` seconds of `clip`."""
    reference = [word.label for word in clip.labels["word"] if word.start < end_time]
    samples = clip.samples[: round(end_time * SAMPLE_RATE)]
    hypothesis = []
    for cut in cuts:
        chunk = samples[math.floor(cut.start * SAMPLE_RATE) : math.floor(cut.end * SAMPLE_RATE)]
        if len(chunk):
            hypothesis += transcribe(chunk, SAMPLE_RATE).split()
    return compute_edit_distance(reference, hypothesis) / len(reference)


def compute_mean_delay(clip: Clip, cuts: list[Cut]) -> float:
    """Return the mean seconds from a word's end until the chunk with its midpoint is emitted."""
    words = clip.labels["word"]
    midpoints = [(word.start + word.end) / 2 for word in words]
    cut_indices = np.searchsorted([cut.start for cut in cuts], midpoints).clip(min=1) - 1
    return fmean(
        cuts[index].emit_time - word.end for index, word in zip(cut_indices, words, strict=True)
    )


def generate_rows(clip: Clip) -> Iterator[Row]:
    """Yield the row of the true sentences, then one for each chunk length and cut method."""
    sentences = cut_between_sentences()
    wav2vec2 = load_recognizer()
    whisper = load_whisper()

    def score_cuts(cuts: list[Cut]) -> Row:
        return [
            measure_word_error_rate(wav2vec2, clip, cuts, sentences[-1].end),
            measure_word_error_rate(whisper, clip, cuts, sentences[WHISPER_SENTENCE_COUNT - 1].end),
            f"{compute_mean_delay(clip, cuts):.2f} s",
        ]

    yield ["", "Between sentences", *score_cuts(sentences)]
    for max_length in MAX_CHUNK_LENGTHS_SECONDS:
        for name, cut_clip in CUT_METHODS.items():
            yield [f"{max_length} s", name, *score_cuts(list(cut_clip(clip, max_length)))]


def main() -> None:
    """Print the table."""
    torch.set_num_threads(1)
    clip = datasets.build_timit_stream()
    header = ["Maximum chunk length", "Cuts", "wav2vec2", "Whisper tiny", "Delay"]
    word_count = len(clip.labels["word"])
    print_table(f"Word error rate, of {word_count} words", header, generate_rows(clip))


if __name__ == "__main__":
    main()
