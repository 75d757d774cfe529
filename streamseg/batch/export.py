"""Segments one recording into annotations and, optionally, clips."""

import io
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

from streamseg.annotations.textgrid_writer import TextGridWriter
from streamseg.annotations.writers import FORMATS, OutputFormat, Writer, WriterOptions
from streamseg.batch.channels import open_channels, validate_channel_selection
from streamseg.batch.clips import ClipWriter, list_clips
from streamseg.batch.discovery import InputRecording
from streamseg.batch.resume import Fingerprint, build_fingerprint
from streamseg.errors import SettingsError
from streamseg.events import DEFAULT_TIERS, Tier
from streamseg.labels.phones import LabelAlphabet, convert_label
from streamseg.model.loading import load_model
from streamseg.offline import SegmentationRun
from streamseg.settings import Settings
from streamseg.sources.options import DEFAULT_SOURCE_OPTIONS, SourceOptions


class ExportResult(NamedTuple):
    """The outcome for one recording.

    Attributes:
        duration_seconds: of the audio that was segmented.
        incomplete_reason: why the recording ended early; None if it is complete.
        text: the annotations, if they were not written elsewhere.
        is_skipped: whether an earlier run's output was reused.
    """

    duration_seconds: float = 0.0
    incomplete_reason: str | None = None
    text: str = ""
    is_skipped: bool = False


@dataclass(frozen=True, kw_only=True)
class ExportJob:
    """How each recording of a batch is segmented and written. It is pickled to the workers.

    Attributes:
        settings: the engine's settings.
        output_format: a value of `FORMATS`.
        tiers: the tiers to compute, from the longest units to the shortest.
        source_options: how each recording is decoded.
        each_channel: whether each channel is segmented separately, into its own TextGrid tiers.
        label_alphabet: of the phone labels.
        mark_doubtful: whether a TextGrid gets a tier that marks the low-score boundaries.
        clip_directory: gets a subdirectory of clips for each recording; None saves no clips.
        requested_clip_tier: see `clip_tier`.
        overwrite: whether existing outputs are replaced.
        resume: whether an earlier run's outputs are reused.
        base_directory: what recordings' paths are relative to. Annotations name them as given.

    Raises:
        SettingsError: if options conflict, or one could have no effect on `output_format`.
    """

    settings: Settings
    output_format: OutputFormat
    tiers: tuple[Tier, ...] = DEFAULT_TIERS
    source_options: SourceOptions = DEFAULT_SOURCE_OPTIONS
    each_channel: bool = False
    label_alphabet: LabelAlphabet = "arpabet"
    mark_doubtful: bool = False
    clip_directory: Path | None = None
    requested_clip_tier: Tier | None = None
    overwrite: bool = False
    resume: bool = False
    base_directory: Path = Path()

    def __post_init__(self) -> None:
        validate_channel_selection(self.source_options, each_channel=self.each_channel)
        if self.clip_tier not in self.tiers:
            raise SettingsError(
                f"--clip-tier {self.clip_tier} is not computed; add --tier {self.clip_tier}"
            )
        if self.output_format != FORMATS["textgrid"] and (self.mark_doubtful or self.each_channel):
            flag = "--doubtful" if self.mark_doubtful else "--each-channel"
            raise SettingsError(
                f"{flag} adds tiers, which a {self.output_format.suffix} file cannot store;"
                " give --format textgrid"
            )
        if self.each_channel and self.clip_directory:
            raise SettingsError(
                f"--clips {self.clip_directory} saves one channel;"
                " give --channel, not --each-channel"
            )
        if self.output_format == FORMATS["rhubarb"]:
            self._validate_rhubarb_options()

    @property
    def clip_tier(self) -> Tier:
        """The tier saved as clips: the requested one, else words if computed, else the first."""
        if self.requested_clip_tier:
            return self.requested_clip_tier
        return "word" if "word" in self.tiers else self.tiers[0]

    def build_fingerprint(self) -> Fingerprint:
        """Describe everything apart from the recording that determines its outputs."""
        clips = None
        if self.clip_directory:
            clips = {"directory": str(self.clip_directory.resolve()), "tier": self.clip_tier}
        options = {
            "tiers": self.tiers,
            "channel": self.source_options.channel,
            "sample_rate": self.source_options.sample_rate,
            "encoding": self.source_options.encoding,
            "track": self.source_options.track,
            "each_channel": self.each_channel,
            "labels": self.label_alphabet,
            "doubtful": self.mark_doubtful,
            "clips": clips,
        }
        return build_fingerprint(self.settings, options)

    def list_existing_clips(self, recording: InputRecording) -> list[Path]:
        """Return the clips of `recording` that are on disk."""
        if self.clip_directory is None:
            return []
        return list_clips(self.clip_directory / recording.name, self.clip_tier)

    def export_to_text(self, recording: InputRecording) -> ExportResult:
        """Like `export_to_stream`, but return the annotations as the result's `text`."""
        output = io.StringIO()
        result = self.export_to_stream(output, recording)
        return result._replace(text=output.getvalue())

    def export_to_stream(
        self,
        output: TextIO,
        recording: InputRecording,
        *,
        stop_event: threading.Event | None = None,
    ) -> ExportResult:
        """Like `write_outputs`, but replace existing clips only if `overwrite` is set."""
        result, _ = self.write_outputs(
            output, recording, can_replace=lambda _path: self.overwrite, stop_event=stop_event
        )
        return result

    def write_outputs(
        self,
        output: TextIO,
        recording: InputRecording,
        *,
        can_replace: Callable[[Path], bool],
        stop_event: threading.Event | None = None,
    ) -> tuple[ExportResult, set[Path]]:
        """Segment `recording`, and write its annotations and clips as the boundaries are emitted.

        Args:
            output: receives the annotations, without the format's header.
            recording: the file or pipe to read.
            can_replace: returns whether an existing clip may be overwritten or removed.
            stop_event: ends the input when set.

        Returns:
            The result, and the paths of the clips that were written.

        Raises:
            AudioError: if the recording cannot be decoded.
            OutputError: if a clip cannot be written.
        """
        path = self.base_directory / recording.path
        channels = open_channels(
            path, self.source_options, each_channel=self.each_channel, stop_event=stop_event
        )
        writer: Writer | None = None
        for channel, audio in channels:
            run = SegmentationRun(audio, self.settings, self.tiers)
            writer = self._start_channel(writer, output, recording, channel)
            clip_writer = self._create_clip_writer(recording, audio.sample_rate, can_replace)
            for samples, boundaries in run:
                if boundaries:
                    alphabet = self.label_alphabet
                    writer.write([convert_label(boundary, alphabet) for boundary in boundaries])
                    output.flush()
                if clip_writer:
                    clip_writer.feed(samples, boundaries, run.segmenter.watermarks)
        assert writer is not None, "open_channels yields at least one stream"
        writer.finish(run.duration)
        result = ExportResult(run.duration, run.incomplete)
        if clip_writer is None:
            return result, set()
        clip_writer.finish()
        return result, clip_writer.written_paths

    def _validate_rhubarb_options(self) -> None:
        if "phone" not in self.tiers:
            raise SettingsError(
                f"mouth shapes need the phone tier, but the tiers are {', '.join(self.tiers)};"
                " add --tier phone"
            )
        if not load_model(self.settings).manifest.phones:
            raise SettingsError(
                f"mouth shapes need phone labels, which the model of preset"
                f" {self.settings.preset!r} lacks; choose another --preset"
            )
        if self.label_alphabet != "arpabet":
            raise SettingsError(
                f"Rhubarb's format always has mouth shapes; omit --labels {self.label_alphabet}"
            )

    def _start_channel(
        self, writer: Writer | None, output: TextIO, recording: InputRecording, channel: int | None
    ) -> Writer:
        """Return the writer for the next channel. All channels of a TextGrid share one."""
        talker = f"channel {channel}" if self.each_channel else ""
        if isinstance(writer, TextGridWriter):
            writer.start_talker(talker)
            return writer
        options = WriterOptions(recording.stream_name, self.tiers, self.mark_doubtful, talker)
        return self.output_format.create_writer(output, options)

    def _create_clip_writer(
        self, recording: InputRecording, sample_rate: int, can_replace: Callable[[Path], bool]
    ) -> ClipWriter | None:
        if self.clip_directory is None:
            return None
        return ClipWriter(
            self.clip_directory / recording.name,
            self.clip_tier,
            sample_rate,
            can_replace=can_replace,
            accept_identical=self.resume,
        )
