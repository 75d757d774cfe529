"""One source: a reader thread and a worker thread, with a bounded queue between them."""

import logging
import threading
import time

from streamseg.config import StreamConfig
from streamseg.daemon.audio_queue import BoundedAudioQueue
from streamseg.daemon.block_processor import BlockProcessor
from streamseg.daemon.stream_publisher import StreamPublisher
from streamseg.daemon.worker_lock import acquire_worker_lock, release_worker_lock
from streamseg.errors import StreamsegError
from streamseg.events import State
from streamseg.sources.readers import Reader
from streamseg.text import escape_control_characters

#: A stalled source's open units are closed after this long in the state "waiting". A shorter
#: stall changes no boundary.
MAX_STALL_SECONDS = 6.0

logger = logging.getLogger(__name__)


class SourceStream:
    """A stream whose audio the daemon reads itself, from a microphone, URL, file or pipe.

    The constructor starts both threads, so that a file that cannot be opened fails early. No audio
    is read until `start`.

    Attributes:
        publisher: sends the stream's events, and holds its status.
        processor: runs the engine, and holds the stream's configuration.
        failure_detail: the error that ended the stream; empty unless it has failed.
    """

    def __init__(
        self,
        config: StreamConfig,
        reader: Reader,
        audio_queue: BoundedAudioQueue,
        publisher: StreamPublisher,
    ) -> None:
        self.publisher = publisher
        self.publisher.blocks_when_full = reader.supports_backpressure
        self.processor = BlockProcessor(config, publisher)
        self.failure_detail = ""
        self._reader = reader
        self._audio_queue = audio_queue
        self._start_event = threading.Event()
        self._is_stopped = False
        self._busy_since: float | None = None
        # These are daemon threads, since a read from a pipe can block indefinitely.
        self._reader_thread = threading.Thread(target=self._run_reader, daemon=True)
        self._worker_thread = threading.Thread(target=self._run_worker, daemon=True)
        self._reader_thread.start()
        self._worker_thread.start()

    @property
    def has_ended(self) -> bool:
        """Whether the worker thread has exited, which it does after publishing `end`."""
        return not self._worker_thread.is_alive()

    @property
    def busy_seconds(self) -> float:
        """The time that the worker has spent on its current batch; 0 between batches."""
        # Read once, since the worker may clear it.
        busy_since = self._busy_since
        return 0.0 if busy_since is None else time.monotonic() - busy_since

    @property
    def lag_seconds(self) -> float:
        """The duration of the queued audio or `busy_seconds`, whichever is greater."""
        return round(max(self._audio_queue.queued_seconds, self.busy_seconds), 3)

    def start(self) -> None:
        """Begin to read audio. Further calls have no effect."""
        self._start_event.set()

    def stop(self) -> None:
        """Stop reading, without waiting. The worker processes the queued audio and sends `end`."""
        self._is_stopped = True
        self._audio_queue.close()
        self._reader.stop()
        self._start_event.set()

    def join(self, deadline: float) -> None:
        """Wait for the worker thread to exit, at most until the monotonic time `deadline`."""
        self._worker_thread.join(max(0, deadline - time.monotonic()))

    def _run_reader(self) -> None:
        try:
            for block in self._reader.read_blocks(self._start_event):
                if not self._audio_queue.put(
                    block, wait_for_space=self._reader.supports_backpressure
                ):
                    break
        except Exception as error:
            self._record_failure(error)
        finally:
            self._audio_queue.close()

    def _run_worker(self) -> None:
        self._start_event.wait()
        try:
            while self._wait_for_audio():
                self._process_queued_blocks()
            self.processor.end_stream(self._get_end_state(), self.failure_detail)
        except Exception as error:
            self._record_failure(error)
            self.stop()
            self.processor.end_stream("failed", self.failure_detail, flush=False)

    def _wait_for_audio(self) -> bool:
        """Wait for a block, handling any stall; return False once the queue is closed and empty."""
        if not self._audio_queue.wait_for_blocks(self._reader.stall_timeout_seconds):
            self.processor.report_stall()
            if not self._audio_queue.wait_for_blocks(MAX_STALL_SECONDS):
                self.processor.flush_segmenter()
                self._audio_queue.wait_for_blocks(None)
        return not self._audio_queue.is_empty

    def _process_queued_blocks(self) -> None:
        acquire_worker_lock()
        try:
            self._busy_since = time.monotonic()
            self.processor.process_blocks(self._audio_queue.take_blocks())
        finally:
            self._busy_since = None
            release_worker_lock()

    def _get_end_state(self) -> State:
        if self.failure_detail:
            return "failed"
        return "stopped" if self._is_stopped else "ended"

    def _record_failure(self, error: Exception) -> None:
        """Store and log `error`, with a traceback unless it is a `StreamsegError`."""
        is_expected = isinstance(error, StreamsegError)
        self.failure_detail = escape_control_characters(error if is_expected else repr(error))
        name = self.publisher.stream_name
        logger.error("%s: %s", name, self.failure_detail, exc_info=not is_expected)
