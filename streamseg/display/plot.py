"""Plot an excerpt of a recording: its waveform, its spectrogram and one row per tier."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamseg.annotations.intervals import Annotation, Interval
from streamseg.annotations.spans import SpanTracker
from streamseg.chunking.buffer import AudioBuffer
from streamseg.chunking.splitter import Chunk
from streamseg.errors import SettingsError
from streamseg.events import ALL_TIERS, Boundary, Tier
from streamseg.labels.phones import LabelAlphabet, convert_label
from streamseg.offline import Segmentation, SegmentationRun
from streamseg.settings import Settings
from streamseg.sources.stream import AudioStream
from streamseg.text import escape_control_characters

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
MAX_EXCERPT_SECONDS = 600

FIGURE_WIDTH_INCHES = 12
BASE_HEIGHT_INCHES = 3.6
ROW_HEIGHT_INCHES = 0.42
TIER_COLORS = {"speech": "#a8d5b5", "word": "#9cc3e6", "syllable": "#d3bfe8", "phone": "#f6c89f"}
REFERENCE_COLOR = "#e4e4e4"
OUTLINE_COLOR = "#333333"
WORD_BOUNDARY_COLOR = "#1f6fb4"

WAVEFORM_BIN_COUNT = 3200
SPECTROGRAM_FRAME_COUNT = 1600
#: A short window gives the wide-band spectrogram that is conventional in phonetics.
SPECTROGRAM_WINDOW_SECONDS = 0.008
MAX_FREQUENCY_HZ = 8000
DYNAMIC_RANGE_DB = 60

#: A row with more labels is drawn without any.
MAX_LABELS_PER_ROW = 400
#: The vertical offsets of a row's two lines of labels, in rows. The second takes the overflow.
LABEL_LINE_OFFSETS = (-0.19, 0.21)
MIN_LABEL_GAP_PIXELS = 3
LABEL_STYLE = {"ha": "center", "va": "center", "size": 8, "clip_on": True, "parse_math": False}


class _TierRow(NamedTuple):
    name: str
    intervals: list[Interval]
    color: str


def segment_excerpt(
    audio: AudioStream,
    settings: Settings,
    tiers: Iterable[Tier],
    name: str,
    start: float,
    end: float,
) -> tuple[Chunk, Segmentation]:
    """Segment `audio` until all boundaries between `start` and `end`, in seconds, are final.

    The engine also processes all audio before `start`, so the boundaries equal the live ones.

    Returns:
        The samples in the range, as a chunk of the stream `name`, and the boundaries from time 0.

    Raises:
        SettingsError: the range is empty, too long, or has too little audio for a spectrogram.
    """
    if not 0 < end - start <= MAX_EXCERPT_SECONDS:
        raise SettingsError(
            f"--end={end:g} must be after --start={start:g}, by at most {MAX_EXCERPT_SECONDS} s"
        )
    start_sample = round(start * audio.sample_rate)
    end_sample = round(end * audio.sample_rate)
    run = SegmentationRun(audio, settings, tiers)
    buffer = AudioBuffer()
    boundaries: list[Boundary] = []
    for block, block_boundaries in run:
        buffer.append(block)
        buffer.discard_before(start_sample)
        boundaries += block_boundaries
        if min(run.segmenter.watermarks.values()) > end_sample:
            boundaries += run.segmenter.finish()
            break

    samples = np.nan_to_num(buffer.read_range(start_sample, end_sample), posinf=0, neginf=0)
    min_seconds = 2 * SPECTROGRAM_WINDOW_SECONDS
    if len(samples) < min_seconds * audio.sample_rate:
        raise SettingsError(
            f"{name} lasts {run.duration:.2f} s, so --start={start:g} and --end={end:g} select"
            f" less than the {min_seconds} s of audio that a plot needs"
        )
    return Chunk(name, start_sample, audio.sample_rate, samples), run.build_result(boundaries)


def save_plot(
    excerpt: Chunk,
    segmentation: Segmentation,
    reference: Annotation,
    path: Path,
    alphabet: LabelAlphabet,
) -> None:
    """Save the figure of `create_figure` to `path`, in the format of its suffix.

    Raises:
        SettingsError: the suffix is not in `IMAGE_SUFFIXES`.
    """
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise SettingsError(
            f"--out has the unsupported suffix {path.suffix!r}; use {', '.join(IMAGE_SUFFIXES)}"
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        create_figure(excerpt, segmentation, reference, alphabet).savefig(path)


def create_figure(
    excerpt: Chunk, segmentation: Segmentation, reference: Annotation, alphabet: LabelAlphabet
) -> Figure:
    """Return a figure of three axes: the waveform, the spectrogram and the tiers.

    Args:
        excerpt: the audio, whose time range is that of the figure.
        segmentation: each computed tier gets a row.
        reference: each labelled tier gets a row, below the computed one.
        alphabet: the alphabet of the computed phone labels.
    """
    rows = _build_tier_rows(segmentation, reference, alphabet)
    rows_height = ROW_HEIGHT_INCHES * len(rows)
    size = (FIGURE_WIDTH_INCHES, BASE_HEIGHT_INCHES + rows_height)
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    waveform_axes, spectrogram_axes, tier_axes = figure.subplots(
        3, sharex=True, height_ratios=[1, 2, rows_height]
    )

    _draw_waveform(waveform_axes, excerpt)
    _draw_spectrogram(spectrogram_axes, excerpt)
    if "word" in segmentation.tiers:
        bottom, top = spectrogram_axes.get_ylim()
        word_times = segmentation.times("word")
        spectrogram_axes.vlines(word_times, bottom, top, WORD_BOUNDARY_COLOR, linewidth=0.8)
    tier_axes.set_yticks(range(len(rows)), [row.name for row in rows])
    tier_axes.set(xlim=(excerpt.start, excerpt.end), ylim=(len(rows) - 0.5, -0.5), xlabel="seconds")

    # Labels are positioned by their rendered size, so the layout must be final first.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for row_index, row in enumerate(rows):
        intervals = _clip_intervals(row.intervals, excerpt.start, excerpt.end)
        _draw_boxes(tier_axes, row_index, intervals, row.color)
        _draw_labels(tier_axes, row_index, intervals)
    return figure


def _build_tier_rows(
    segmentation: Segmentation, reference: Annotation, alphabet: LabelAlphabet
) -> list[_TierRow]:
    spans = list(SpanTracker().pair_boundaries(segmentation.boundaries))
    rows = []
    for tier in ALL_TIERS:
        if tier in segmentation.tiers:
            intervals = [
                Interval(span.start.time, span.end.time, convert_label(span.start, alphabet).label)
                for span in spans
                if span.tier == tier
            ]
            rows.append(_TierRow(tier, intervals, TIER_COLORS[tier]))
        if tier in reference:
            rows.append(_TierRow(f"{tier} (reference)", reference[tier], REFERENCE_COLOR))
    return rows


def _clip_intervals(intervals: list[Interval], min_time: float, max_time: float) -> list[Interval]:
    return [
        Interval(max(start, min_time), min(end, max_time), label)
        for start, end, label in intervals
        if end > min_time and start < max_time
    ]


def _draw_waveform(axes: Axes, excerpt: Chunk) -> None:
    """Draw the title, and the minimum and maximum sample of each time bin."""
    axes.set_title(escape_control_characters(excerpt.stream), loc="left", parse_math=False)
    last_index = len(excerpt.samples) - 1
    bin_starts = np.unique(np.linspace(0, last_index, WAVEFORM_BIN_COUNT).astype(int))
    minima = np.minimum.reduceat(excerpt.samples, bin_starts)
    maxima = np.maximum.reduceat(excerpt.samples, bin_starts)
    times = excerpt.start + bin_starts / excerpt.sample_rate
    axes.fill_between(times, minima, maxima, color=OUTLINE_COLOR, linewidth=0.4)
    axes.set_ylabel("amplitude")


def _draw_spectrogram(axes: Axes, excerpt: Chunk) -> None:
    window_length = round(SPECTROGRAM_WINDOW_SECONDS * excerpt.sample_rate)
    pre_emphasized = np.pad(np.diff(excerpt.samples), window_length // 2)
    last_start = len(pre_emphasized) - window_length
    frame_starts = np.linspace(0, last_start, SPECTROGRAM_FRAME_COUNT).astype(int)
    frames = pre_emphasized[frame_starts[:, None] + np.arange(window_length)]
    spectra = np.fft.rfft(frames * np.hanning(window_length), n=4 * window_length)
    magnitudes_db = 20 * np.log10(np.abs(spectra.T) + 1e-9)

    nyquist_hz = excerpt.sample_rate / 2
    axes.imshow(
        magnitudes_db,
        "Greys",
        aspect="auto",
        origin="lower",
        extent=(excerpt.start, excerpt.end, 0, nyquist_hz / 1000),
        vmin=magnitudes_db.max() - DYNAMIC_RANGE_DB,
    )
    axes.set(ylim=(0, min(MAX_FREQUENCY_HZ, nyquist_hz) / 1000), ylabel="kHz")


def _draw_boxes(axes: Axes, row_index: int, intervals: list[Interval], color: str) -> None:
    x_ranges = [(interval.start, interval.end - interval.start) for interval in intervals]
    y_range = (row_index - 0.4, 0.8)
    axes.broken_barh(x_ranges, y_range, facecolors=color, edgecolors=OUTLINE_COLOR, linewidth=0.6)


def _draw_labels(axes: Axes, row_index: int, intervals: list[Interval]) -> None:
    """Draw each label, left to right, on the first line where it overlaps no other, or omit it."""
    labelled = [interval for interval in intervals if interval.label]
    if len(labelled) > MAX_LABELS_PER_ROW:
        return
    labelled.sort(key=lambda interval: interval.start + interval.end)
    right_edges = dict.fromkeys(LABEL_LINE_OFFSETS, -np.inf)
    for start, end, label in labelled:
        centre = (start + end) / 2
        text = axes.text(centre, row_index, escape_control_characters(label), LABEL_STYLE)
        extent = text.get_window_extent()
        for line_offset in LABEL_LINE_OFFSETS:
            if right_edges[line_offset] + MIN_LABEL_GAP_PIXELS <= extent.x0:
                text.set_y(row_index + line_offset)
                right_edges[line_offset] = extent.x1
                break
        else:
            text.remove()
