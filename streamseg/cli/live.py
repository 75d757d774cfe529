"""`live` and `demo`, which start a private daemon and print its events."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated

import typer

from streamseg.cli import options
from streamseg.cli.listen import exit_on_stream_failure, print_events, uses_live_view
from streamseg.cli.reporting import print_to_stderr
from streamseg.demo import CLIP
from streamseg.labels.phones import LabelAlphabet
from streamseg.sources.options import SourceOptions


def watch_source(
    source: Annotated[
        str,
        typer.Option(
            "--source", metavar="SRC", help="The audio: mic, mic:NAME, a path, a URL, or -."
        ),
    ] = "mic",
    channel: options.Channel = None,
    track: options.Track = None,
    sample_rate: options.SampleRate = None,
    encoding: options.Encoding = None,
    tiers: options.Tiers = None,
    label_alphabet: options.LabelAlphabet = "arpabet",
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    model_directory: options.ModelDirectory = None,
    as_json: options.Json = False,
) -> None:
    """Show the boundaries in the microphone's audio, live."""
    source_options = SourceOptions(
        channel=channel, sample_rate=sample_rate, encoding=encoding, track=track
    )
    serve_options = {
        "source": source,
        **options.build_source_overrides(source_options),
        "preset": preset,
        "config": config_path,
        "model": model_directory,
    }
    _watch_private_daemon(serve_options, tiers or (), label_alphabet, as_json=as_json)


def run_demo(
    tiers: options.Tiers = None,
    label_alphabet: options.LabelAlphabet = "arpabet",
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    as_json: options.Json = False,
) -> None:
    """Show the boundaries in a bundled clip of synthetic speech."""
    serve_options = {"source": CLIP, "preset": preset, "config": config_path}
    _watch_private_daemon(serve_options, tiers or (), label_alphabet, as_json=as_json)


def _watch_private_daemon(
    serve_options: Mapping[str, object],
    tiers: Sequence[str],
    label_alphabet: LabelAlphabet,
    *,
    as_json: bool,
) -> None:
    from streamseg.daemon.supervisor import SupervisedDaemon

    arguments = [f"--{flag}={value}" for flag, value in serve_options.items() if value]
    arguments += [f"--tier={tier}" for tier in tiers]
    # The live view itself shows why a source is waiting.
    report_waiting = None if uses_live_view(as_json=as_json) else print_to_stderr
    with SupervisedDaemon(arguments) as daemon, suppress(KeyboardInterrupt):
        events = daemon.iterate_events(report_waiting)
        print_events(events, daemon.subscriber.kinds, label_alphabet, as_json=as_json)
        daemon.wait_for_exit()
    exit_on_stream_failure(daemon.subscriber.statuses.values())
    if daemon.error_output is not None:
        sys.stderr.write(daemon.error_output)
        raise typer.Exit(1)
    if daemon.fatal_signal:
        print_to_stderr(f"the daemon was killed by {daemon.fatal_signal.name}")
        raise typer.Exit(1)
