"""`send`, which forwards a source to a daemon that accepts calls."""

from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr
from streamseg.sources.options import SourceOptions


def send_source(
    source: Annotated[
        str,
        Argument(metavar="[NAME=]SOURCE", help="The audio: mic, mic:NAME, a path, a URL, or -."),
    ],
    endpoint: Annotated[
        str, Option("--connect", metavar="ENDPOINT", help="The daemon's --accept endpoint.")
    ],
    speed: options.Speed = None,
    channel: options.Channel = None,
    sample_rate: options.SampleRate = None,
    encoding: options.Encoding = None,
    track: options.Track = None,
    server_key: options.ServerKey = None,
    secret_key: options.SecretKey = None,
) -> None:
    """Send a microphone, file or pipe as a call to a daemon that accepts calls."""
    from streamseg.config import load_config
    from streamseg.daemon.relay import relay_source

    source_options = SourceOptions(
        channel=channel, sample_rate=sample_rate, encoding=encoding, track=track
    )
    config = load_config(
        sources=[source],
        source_options=options.build_source_overrides(source_options),
        daemon_options={"speed": speed},
    )
    with suppress(KeyboardInterrupt):
        relay_source(
            config,
            endpoint,
            report_message=print_to_stderr,
            server_key=server_key,
            secret_key=secret_key,
        )
