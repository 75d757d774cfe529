"""`plot`, which draws an excerpt of a recording."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr
from streamseg.errors import AudioError
from streamseg.sources.options import SourceOptions


def plot_recording(
    audio: Annotated[Path, Argument(help="A recording, or - for standard input.")],
    output_path: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="FILE",
            help="A .png, .svg or .pdf file; by default NAME.png in the working directory.",
        ),
    ] = None,
    start_seconds: Annotated[
        float, Option("--start", min=0, metavar="SECONDS", help="The start of the excerpt.")
    ] = 0,
    end_seconds: Annotated[
        float | None,
        Option(
            "--end",
            metavar="SECONDS",
            help="The end of the excerpt; by default 10 s after --start.",
        ),
    ] = None,
    reference_paths: Annotated[
        list[Path] | None,
        Option("--reference", metavar="FILE", help="A label file to draw too. Repeatable."),
    ] = None,
    speech_tier: options.SpeechTierName = None,
    word_tier: options.WordTierName = None,
    syllable_tier: options.SyllableTierName = None,
    phone_tier: options.PhoneTierName = None,
    overwrite: options.Overwrite = False,
    channel: options.Channel = None,
    track: options.Track = None,
    sample_rate: options.SampleRate = None,
    encoding: options.Encoding = None,
    tiers: options.Tiers = None,
    label_alphabet: options.LabelAlphabet = "arpabet",
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    model_directory: options.ModelDirectory = None,
) -> None:
    """Draw a recording's waveform, spectrogram and boundaries."""
    from streamseg.batch.job_settings import load_validated_config
    from streamseg.display.jobs import PlotJob

    config = load_validated_config(
        config_path, preset=preset, model_directory=model_directory, tiers=tiers
    )
    job = PlotJob(
        audio_path=audio,
        settings=config.settings,
        tiers=config.tiers,
        source_options=SourceOptions(
            channel=channel, sample_rate=sample_rate, encoding=encoding, track=track
        ),
        start_seconds=start_seconds,
        end_seconds=end_seconds,
        reference_paths=reference_paths or (),
        tier_names=options.build_tier_names(
            speech=speech_tier, word=word_tier, syllable=syllable_tier, phone=phone_tier
        ),
        label_alphabet=label_alphabet,
        config_path=config_path,
    )
    output_path = output_path or Path(f"{audio.stem}.png")
    incomplete_reason = job.write_figure(output_path, overwrite=overwrite)
    print_to_stderr(f"wrote {output_path}")
    if incomplete_reason:
        raise AudioError(incomplete_reason)
