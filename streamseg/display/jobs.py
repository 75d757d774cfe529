"""The job of `plot`: it segments an excerpt of a recording, and saves the figure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamseg.annotations.readers import read_labels
from streamseg.batch.discovery import expand_stdin_path
from streamseg.batch.job_settings import list_settings_files
from streamseg.display.plot import save_plot, segment_excerpt
from streamseg.events import DEFAULT_TIERS, Tier
from streamseg.files import reject_input_overwrite, write_atomically
from streamseg.labels.phones import LabelAlphabet
from streamseg.settings import Settings
from streamseg.sources.file import open_audio
from streamseg.sources.options import DEFAULT_SOURCE_OPTIONS, SourceOptions
from streamseg.sources.pipes import STDIN

DEFAULT_EXCERPT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class PlotJob:
    """What a figure shows.

    Attributes:
        audio_path: the recording, or "-" for standard input.
        settings: the engine's settings.
        tiers: the tiers to compute and draw.
        source_options: how the recording is decoded.
        start_seconds: the start of the excerpt.
        end_seconds: its end; by default `DEFAULT_EXCERPT_SECONDS` after the start.
        reference_paths: label files to draw too.
        tier_names: the TextGrid tier to read from them for each tier.
        label_alphabet: of the phone labels.
        config_path: the file that the settings came from, which the figure may not overwrite.
    """

    audio_path: Path
    settings: Settings
    tiers: tuple[Tier, ...] = DEFAULT_TIERS
    source_options: SourceOptions = DEFAULT_SOURCE_OPTIONS
    start_seconds: float = 0.0
    end_seconds: float | None = None
    reference_paths: Sequence[Path] = ()
    tier_names: Mapping[Tier, str] = field(default_factory=dict)
    label_alphabet: LabelAlphabet = "arpabet"
    config_path: Path | None = None

    def write_figure(self, output_path: Path, *, overwrite: bool) -> str | None:
        """Save the figure in the format that the suffix of `output_path` names.

        Returns:
            Why the recording ended early, or None if the excerpt was read completely.

        Raises:
            AudioError: if the recording cannot be decoded.
            LabelError: if a reference cannot be read, or is for another recording.
            OutputError: if `output_path` is an input, exists, or cannot be written.
            SettingsError: if the time range or the suffix is invalid.
        """
        labelled_path = None if self.audio_path == STDIN else self.audio_path
        reference = read_labels(self.reference_paths, self.tier_names, labelled_path)
        input_paths = [
            expand_stdin_path(self.audio_path),
            *self.reference_paths,
            *list_settings_files(self.settings, self.config_path),
        ]
        reject_input_overwrite([output_path], input_paths)
        end_seconds = self.end_seconds
        if end_seconds is None:
            end_seconds = self.start_seconds + DEFAULT_EXCERPT_SECONDS
        with (
            write_atomically(output_path, overwrite=overwrite) as temporary_path,
            open_audio(self.audio_path, self.source_options) as audio,
        ):
            name = self.audio_path.name
            excerpt, segmentation = segment_excerpt(
                audio, self.settings, self.tiers, name, self.start_seconds, end_seconds
            )
            save_plot(excerpt, segmentation, reference, temporary_path, self.label_alphabet)
        return segmentation.incomplete
