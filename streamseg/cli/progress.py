"""A batch's messages and progress bar on stderr. Import it only inside a command."""

import sys
from collections.abc import Iterable, Iterator
from typing import override

from streamseg.batch.runner import Reporter
from streamseg.cli.reporting import print_to_stderr


class ConsoleReporter(Reporter):
    """Prints messages, and a progress bar titled `description` if stderr is a terminal."""

    def __init__(self, description: str) -> None:
        self._description = description

    @override
    def report_message(self, message: str) -> None:
        print_to_stderr(message)

    @override
    def track_progress[Item](self, items: Iterable[Item], item_count: int) -> Iterator[Item]:
        if item_count < 2 or not sys.stderr.isatty():
            yield from items
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        with Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        ) as progress:
            yield from progress.track(items, item_count, description=self._description)
