"""`serve`, which runs the daemon."""

import os
import signal
import sys
from functools import partial
from typing import Annotated

from typer import Option

from streamseg.cli import options
from streamseg.sources.options import SourceOptions


def run_daemon(
    sources: Annotated[
        list[str] | None,
        Option(
            "--source",
            metavar="[NAME=]SRC",
            help="The audio: mic (the default), mic:NAME, a path, a URL, or -. Repeatable.",
        ),
    ] = None,
    publish_endpoints: Annotated[
        list[str] | None,
        Option(
            "--publish",
            metavar="ENDPOINT",
            help="Publish events here; by default on a private ipc socket. Repeatable.",
        ),
    ] = None,
    accept_endpoints: Annotated[
        list[str] | None,
        Option(
            "--accept",
            metavar="ENDPOINT",
            help="Accept calls from senders here, and open no default microphone. Repeatable.",
        ),
    ] = None,
    speed: options.Speed = None,
    wait_for_subscriber: Annotated[
        bool, Option("--wait-for-subscriber", help="Read no audio until a subscriber connects.")
    ] = False,
    publish_audio: Annotated[bool, Option("--audio", help="Also publish the audio.")] = False,
    group_access: Annotated[
        bool, Option("--group-access", help="Let the daemon's group use its ipc socket.")
    ] = False,
    metrics_address: Annotated[
        str | None,
        Option(
            "--metrics",
            metavar="[HOST:]PORT",
            help="Serve Prometheus metrics, on loopback by default.",
        ),
    ] = None,
    channel: options.Channel = None,
    sample_rate: options.SampleRate = None,
    encoding: options.Encoding = None,
    track: options.Track = None,
    tiers: options.Tiers = None,
    preset: options.Preset = None,
    config_path: options.ConfigPath = None,
    model_directory: options.ModelDirectory = None,
) -> None:
    """Run the daemon: audio in, boundary events out over ZeroMQ."""
    # A reload request must not end the process before the service has installed its handler.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from streamseg.config import load_config
    from streamseg.daemon.service import Service

    source_options = SourceOptions(
        channel=channel, sample_rate=sample_rate, encoding=encoding, track=track
    )
    config_loader = partial(
        load_config,
        config_path,
        preset=preset,
        model=model_directory,
        tiers=tiers,
        sources=sources or (),
        source_options=options.build_source_overrides(source_options),
        # An absent flag is None and not False, so that it does not override the config file.
        daemon_options={
            "publish": publish_endpoints,
            "accept": accept_endpoints,
            "speed": speed,
            "wait_for_subscriber": wait_for_subscriber or None,
            "audio": publish_audio or None,
            "group_access": group_access or None,
            "metrics": metrics_address,
        },
    )
    is_successful = Service(config_loader).run()
    # Skip interpreter shutdown, which cannot cleanly end a thread inside a read or the compiler.
    sys.stderr.flush()
    os._exit(0 if is_successful else 1)
