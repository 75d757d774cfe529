"""The run loop of every batch: it reports each item that fails, and continues with the rest."""

import logging
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing

from streamseg.batch.workers import Workers
from streamseg.errors import StreamsegError

logger = logging.getLogger(__name__)


class Reporter:
    """Receives a batch's messages and progress. This base class only logs the messages."""

    def report_message(self, message: str) -> None:
        """Report one line, such as the reason why a recording failed."""
        logger.warning("%s", message)

    def track_progress[Item](self, items: Iterable[Item], item_count: int) -> Iterator[Item]:
        """Yield `items` unchanged. Each is one finished unit of work out of `item_count`."""
        yield from items


class BatchRunner:
    """Runs a job on `workers`, and sends its progress and failures to `reporter`.

    Attributes:
        failure_count: the number of items that have failed so far.
    """

    def __init__(self, workers: Workers, reporter: Reporter) -> None:
        self._workers = workers
        self._reporter = reporter
        self.failure_count = 0

    def iterate_results[Item, Result](
        self,
        job: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        stop_event: threading.Event | None = None,
    ) -> Generator[tuple[Item, Result]]:
        """Yield each item for which `job` succeeds, with its result, in the order of `items`.

        Once `stop_event` is set, no further item starts. Closing the generator stops the workers.
        """
        with closing(self._workers.map_job(job, items)) as results:
            outcomes = zip(items, results, strict=True)
            for item, result in self._reporter.track_progress(outcomes, len(items)):
                if isinstance(result, StreamsegError):
                    self.failure_count += 1
                    self._reporter.report_message(str(result))
                else:
                    yield item, result
                if stop_event and stop_event.is_set():
                    return
