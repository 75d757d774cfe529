"""`train`, which fits a model to recordings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr


def run_training(
    corpus: Annotated[
        list[Path], Argument(help="Recordings or directories, with or without label files.")
    ],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIRECTORY", help="The directory of the new model.")
    ],
    preset: options.Preset = None,
    noise_directory: Annotated[
        Path | None,
        Option("--noise", metavar="DIRECTORY", help="Non-speech recordings to mix in."),
    ] = None,
    room_directory: Annotated[
        Path | None, Option("--rooms", metavar="DIRECTORY", help="Room impulse responses.")
    ] = None,
    base_model: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Fine-tune this model directory, or `default`."),
    ] = None,
    anchor_weight: Annotated[
        float,
        Option(
            "--anchor",
            min=0,
            max=1,
            metavar="FRACTION",
            help="The weight of the --from model's own output in the boundary targets.",
        ),
    ] = 0,
    batch_count: Annotated[
        int | None,
        Option(
            "--episodes",
            min=0,
            help="The number of training batches; by default 9350, 100 when fine-tuning,"
            " or 1100 for `accurate`.",
        ),
    ] = None,
    learning_rate: Annotated[
        float | None,
        Option(
            "--learning-rate",
            min=1e-6,
            max=0.1,
            help="The peak learning rate; by default 0.0003 when fine-tuning.",
        ),
    ] = None,
    whisper_name: Annotated[
        str | None,
        Option(
            "--whisper",
            metavar="NAME",
            help="The encoder for a new `accurate` head, such as openai/whisper-tiny.",
        ),
    ] = None,
    encoder_directory: Annotated[
        Path | None,
        Option("--encoder", metavar="DIRECTORY", help="Whisper's weights, instead of a download."),
    ] = None,
    ensemble_minutes: Annotated[
        float | None,
        Option(
            "--minutes",
            min=0.5,
            help="Minutes of augmented audio for fitting the word ensemble and the decoder.",
        ),
    ] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**31 - 1, help="The random seed.")] = 0,
    semivowel_rule: Annotated[
        bool, Option("--semivowel-rule", help="Correct a forced aligner's ARPAbet l, r, w and y.")
    ] = False,
    word_tier: options.WordTierName = None,
    phone_tier: options.PhoneTierName = None,
) -> None:
    """Fit a model to recordings, with or without labels. Run it again to resume."""
    from streamseg.training.config import TrainingConfig
    from streamseg.training.run import train_model

    training_config = TrainingConfig(
        recording_paths=_find_recording_paths(*corpus),
        noise_paths=_find_recording_paths(noise_directory),
        room_response_paths=_find_recording_paths(room_directory),
        tier_names=options.build_tier_names(word=word_tier, phone=phone_tier),
        semivowel_rule=semivowel_rule,
        preset=preset or "default",
        base_model=base_model,
        anchor_weight=anchor_weight,
        encoder_name=whisper_name,
        encoder_directory=encoder_directory,
        batch_count=batch_count,
        learning_rate=learning_rate,
        ensemble_minutes=ensemble_minutes,
        seed=seed,
    )
    for progress_message in train_model(training_config, output_directory):
        print_to_stderr(progress_message)


def _find_recording_paths(*input_paths: Path | None) -> list[Path]:
    from streamseg.batch.discovery import find_recordings

    recordings = find_recordings([path for path in input_paths if path])
    return [recording.path for recording in recordings]
