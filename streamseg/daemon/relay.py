"""Reads a source as the daemon would, and sends its audio to another daemon as a call."""

import threading
from collections.abc import Callable
from pathlib import Path

from streamseg.client.forwarding import forward_audio
from streamseg.client.sender import Sender
from streamseg.config import Config
from streamseg.sources.readers import create_reader


def relay_source(
    config: Config,
    endpoint: str,
    *,
    report_message: Callable[[str], None],
    server_key: Path | None = None,
    secret_key: Path | None = None,
) -> None:
    """Send the only source in `config`, under its stream name, until that source ends.

    Args:
        config: has exactly one stream. Of the daemon's settings, `speed` and `period` apply.
        endpoint: one of the receiving daemon's `accept` endpoints.
        report_message: called with the reason why audio is missing, when that changes.
        server_key: for CURVE, the receiving daemon's .key file.
        secret_key: for CURVE, this sender's .key_secret file.

    Raises:
        AudioError: the source cannot be opened or decoded.
        RefusedError: the daemon refuses the call.
        DaemonLostError: the daemon does not answer within the sender's timeout.
    """
    ((stream_name, stream_config),) = config.streams.items()
    reader = create_reader(
        stream_config.source.input,
        stream_config.source.options,
        speed=config.daemon.speed,
        period_seconds=config.daemon.period,
    )
    start_event = threading.Event()
    start_event.set()

    def create_sender(sample_rate: int) -> Sender:
        return Sender(
            endpoint,
            stream_name,
            sample_rate,
            "f32le",
            server_key=server_key,
            secret_key=secret_key,
        )

    def report_gap(reason: str) -> None:
        report_message(f"{stream_name}: {reason}")

    forward_audio(reader.read_blocks(start_event), create_sender, report_gap)
