"""`listen`, and the printing of events that it shares with `live`."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import typer
from typer import Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr
from streamseg.events import Event, Idle, Status
from streamseg.labels.phones import LabelAlphabet, convert_label


def listen_to_daemon(
    endpoints: Annotated[
        list[str] | None,
        Option(
            "--connect",
            metavar="ENDPOINT",
            help="The daemon; by default your own, or else the system's. Repeatable.",
        ),
    ] = None,
    tiers: Annotated[
        list[options.TierChoice] | None,
        Option(
            "--tier",
            metavar="NAME",
            help="Receive only this tier: speech, word, syllable or phone. Repeatable.",
        ),
    ] = None,
    stream_names: Annotated[
        list[str] | None,
        Option("--stream", metavar="NAME", help="Receive only this stream. Repeatable."),
    ] = None,
    include_status: Annotated[
        bool, Option("--status", help="Also print start, heartbeat and end events.")
    ] = False,
    as_json: options.Json = False,
    label_alphabet: options.LabelAlphabet = "arpabet",
    timeout_seconds: Annotated[
        float,
        Option(
            "--timeout",
            min=0,
            metavar="SECONDS",
            help="Exit after this long with no message from the daemon; 0 waits indefinitely.",
        ),
    ] = 10,
    server_key: options.ServerKey = None,
    secret_key: options.SecretKey = None,
) -> None:
    """Subscribe to a daemon: a live view on a terminal, JSON Lines in a pipe."""
    from streamseg.client import Subscriber

    subscriber = Subscriber(
        endpoints,
        tiers,
        streams=stream_names,
        status=True,
        timeout=timeout_seconds or None,
        server_key=server_key,
        secret_key=secret_key,
    )
    with subscriber, suppress(KeyboardInterrupt):
        print_events(
            subscriber,
            subscriber.kinds,
            label_alphabet,
            as_json=as_json,
            include_status=include_status,
        )
    exit_on_stream_failure(subscriber.statuses.values())


def uses_live_view(*, as_json: bool) -> bool:
    """Return whether `print_events` draws the live view instead of printing JSON Lines."""
    return sys.stdout.isatty() and not as_json


def print_events(
    events: Iterable[Event],
    tiers: list[str],
    label_alphabet: LabelAlphabet,
    *,
    as_json: bool,
    include_status: bool = False,
) -> None:
    """Print `events` as they arrive.

    Args:
        events: including status events, which the live view needs.
        tiers: the rows of the live view.
        label_alphabet: of the phone labels.
        as_json: whether to print JSON Lines even on a terminal.
        include_status: whether JSON Lines include the status events.
    """
    converted_events = (
        convert_label(event, label_alphabet) if event.type == "boundary" else event
        for event in events
    )
    if uses_live_view(as_json=as_json):
        from streamseg.display.terminal import show_live_view

        show_live_view(converted_events, tiers)
        return
    from streamseg.protocol.events import convert_to_dict

    for event in converted_events:
        if include_status or not isinstance(event, Status | Idle):
            print(json.dumps(convert_to_dict(event)), flush=True)


def exit_on_stream_failure(statuses: Iterable[Status]) -> None:
    """If any stream has failed, print each such stream's reason and exit with status 1."""
    failed_statuses = [status for status in statuses if status.state == "failed"]
    for status in failed_statuses:
        print_to_stderr(f"{status.stream}: {status.detail}")
    if failed_statuses:
        raise typer.Exit(1)
