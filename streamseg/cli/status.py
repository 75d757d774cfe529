"""`status`, which prints the health of a daemon's streams."""

import json
from typing import Annotated

import typer
from typer import Option

from streamseg.cli import options
from streamseg.cli.reporting import print_to_stderr
from streamseg.errors import DaemonLostError
from streamseg.events import Idle, Status

NO_DAEMON_EXIT_CODE = 3


def show_status(
    endpoint: Annotated[
        str | None,
        Option(
            "--connect",
            metavar="ENDPOINT",
            help="The daemon; by default your own, or else the system's.",
        ),
    ] = None,
    as_json: options.Json = False,
    timeout_seconds: Annotated[
        float,
        Option("--timeout", min=0.1, metavar="SECONDS", help="How long to wait for the daemon."),
    ] = 2,
    server_key: options.ServerKey = None,
    secret_key: options.SecretKey = None,
) -> None:
    """Show each stream's health. Exits 0 if all are healthy, 1 if not, 3 if no daemon answers."""
    from streamseg.client import Subscriber
    from streamseg.client.health import collect_statuses, diagnose_stream
    from streamseg.display.tables import print_table
    from streamseg.protocol.events import convert_to_dict

    with Subscriber(
        endpoint,
        tiers=[],
        status=True,
        timeout=timeout_seconds,
        server_key=server_key,
        secret_key=secret_key,
    ) as subscriber:
        try:
            statuses = collect_statuses(subscriber)
        except DaemonLostError as error:
            print_to_stderr(error)
            raise typer.Exit(NO_DAEMON_EXIT_CODE) from None
    if isinstance(statuses, Idle):
        print(json.dumps(convert_to_dict(statuses)) if as_json else "idle: there are no sources")
        return
    problems = [diagnose_stream(status) for status in statuses]
    if as_json:
        for status, problem in zip(statuses, problems, strict=True):
            print(json.dumps({**convert_to_dict(status), "trouble": problem}))
    else:
        header = ["stream", "state", "level", "lag", "lost", "health"]
        print_table(header, map(_format_row, statuses, problems, strict=True))
    raise typer.Exit(1 if any(problems) else 0)


def _format_row(status: Status, problem: str) -> list[str]:
    # The sample rate is 0 until the source has been opened.
    lost_seconds = status.lost_samples / (status.sample_rate or 1)
    return [
        status.stream,
        status.state,
        f"{status.level:.0f} dB",
        f"{1000 * status.lag:.0f} ms",
        f"{lost_seconds:.2f} s",
        problem or "ok",
    ]
