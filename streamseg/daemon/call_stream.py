"""One call: the queue of packets that a sender has pushed, and their processing in batches."""

import logging
import math
import threading
import time
from collections import deque
from typing import NamedTuple

from streamseg.config import StreamConfig
from streamseg.daemon.block_processor import OVERFLOW_REASON, BlockProcessor
from streamseg.daemon.stream_publisher import StreamPublisher
from streamseg.errors import RefusedError
from streamseg.events import State
from streamseg.pcm import decode_samples
from streamseg.protocol import ingest
from streamseg.sample_formats import SAMPLE_BYTES
from streamseg.sources.block import AudioBlock
from streamseg.text import escape_control_characters

#: The capacity of a call's packet queue. Beyond it, the oldest packets are dropped.
MAX_QUEUED_BYTES = 1 << 20
#: Added to each payload's size, so that the number of empty packets is bounded too.
PACKET_OVERHEAD_BYTES = 256
#: A batch takes no further packet once it has this much audio, so no call starves the others.
BATCH_SECONDS = 0.25
#: The `reason` of a gap that the sender skipped.
SKIPPED_REASON = "this audio did not come from the sender"

logger = logging.getLogger(__name__)


class _Packet(NamedTuple):
    """The encoded samples [start_sample, end_sample) of a call."""

    start_sample: int
    end_sample: int
    payload: bytes
    #: In seconds, on the monotonic clock.
    received_at: float
    #: Whether the sender skipped the samples just before `start_sample`.
    follows_skip: bool


class CallStream:
    """A stream whose audio arrives as packets from a sender.

    The receiver thread calls `add_packet` and `request_end`. When either returns True, the call
    has become scheduled, and the caller must pass it to a worker thread. That worker calls
    `process_pending_packets`, then `reschedule_if_pending`. A call that is scheduled is never
    scheduled again, so at most one worker runs it at a time.

    Args:
        header: the call's name, token and audio format.
        config: the engine's settings for the whole call.
        publisher: sends the call's events.
        max_queue_delay_seconds: a packet that is queued for longer is dropped.

    Attributes:
        next_sample: the index of the next sample that is expected from the sender.
        peer: the ZeroMQ routing id of the connection that carried the latest message.
        last_received_at: the monotonic time of the latest packet.
        last_heartbeat_at: the monotonic time of the latest heartbeat.
        busy_since: the monotonic time at which the current batch began; infinite between batches.
        has_ended: whether the `end` event has been published.
    """

    def __init__(
        self,
        header: ingest.CallHeader,
        config: StreamConfig,
        publisher: StreamPublisher,
        max_queue_delay_seconds: float,
    ) -> None:
        self.header = header
        self.publisher = publisher
        self.next_sample = 0
        self.peer = b""
        self.last_received_at = time.monotonic()
        self.last_heartbeat_at = self.last_received_at
        self.busy_since = math.inf
        self.has_ended = False
        self._max_queue_delay_seconds = max_queue_delay_seconds
        self._processor = BlockProcessor(config, publisher)
        self._bytes_per_sample = SAMPLE_BYTES[header.encoding]
        self._last_progress_sample = -math.inf
        #: Guards the four attributes below.
        self._lock = threading.Lock()
        self._packets = deque[_Packet]()
        self._queued_bytes = 0
        self._requested_end: tuple[State, str] | None = None
        self._is_scheduled = False

    @property
    def is_ending(self) -> bool:
        """Whether `request_end` has been called."""
        return self._requested_end is not None

    @property
    def lag_seconds(self) -> float:
        """The age of the oldest queued packet or of the current batch, whichever is greater."""
        with self._lock:
            oldest_received_at = self._packets[0].received_at if self._packets else math.inf
        pending_since = min(oldest_received_at, self.busy_since)
        return round(max(0, time.monotonic() - pending_since), 3)

    def add_packet(self, start_sample: int, payload: bytes) -> bool:
        """Queue the encoded samples in `payload`, dropping the oldest packets on overflow.

        Returns:
            Whether the call has become scheduled.

        Raises:
            RefusedError: `start_sample` is less than `next_sample`.
        """
        if start_sample < self.next_sample:
            raise RefusedError(
                "sample must be at least the next expected sample,"
                f" not {start_sample} when {self.next_sample} is expected"
            )
        self.last_received_at = time.monotonic()
        end_sample = start_sample + len(payload) // self._bytes_per_sample
        follows_skip = start_sample > self.next_sample
        packet = _Packet(start_sample, end_sample, payload, self.last_received_at, follows_skip)
        self.next_sample = end_sample
        with self._lock:
            self._packets.append(packet)
            self._queued_bytes += len(payload) + PACKET_OVERHEAD_BYTES
            while self._queued_bytes > MAX_QUEUED_BYTES:
                self._pop_packet()
            return self._mark_scheduled()

    def request_end(self, state: State, detail: str = "") -> bool:
        """End the call after its queued packets, with the first `state` and `detail` requested.

        Returns:
            Whether the call has become scheduled.
        """
        with self._lock:
            if self._requested_end is None:
                self._requested_end = (state, detail)
            return self._mark_scheduled()

    def process_pending_packets(self) -> bytes | None:
        """Segment one batch of packets or, if none is queued, complete a requested end.

        An exception ends the call in the state "failed", and does not propagate.

        Returns:
            An encoded `progress` reply for the sender, or None if none is due.
        """
        self.busy_since = time.monotonic()
        try:
            with self._lock:
                batch = self._take_batch()
                requested_end = self._requested_end
            if batch:
                self._process_batch(batch)
                return self._build_progress_reply(batch)
            if requested_end:
                self._processor.end_stream(*requested_end)
                self.has_ended = True
        except Exception as error:
            logger.exception("%s: failed", self.header.stream)
            detail = escape_control_characters(repr(error))
            self._processor.end_stream("failed", detail, flush=False)
            self.has_ended = True
        finally:
            self.busy_since = math.inf
        return None

    def reschedule_if_pending(self) -> bool:
        """Keep the call scheduled only if packets or an end are pending; return whether it is."""
        with self._lock:
            self._is_scheduled = bool(self._packets or self._requested_end)
            return self._is_scheduled

    def _take_batch(self) -> list[_Packet]:
        """Drop expired packets, and pop the next contiguous ones, up to `BATCH_SECONDS`."""
        packets = self._packets
        expired_before = self.busy_since - self._max_queue_delay_seconds
        # The newest packet is never dropped, since it marks the end of the gap.
        while len(packets) > 1 and packets[0].received_at < expired_before:
            self._pop_packet()
        if not packets:
            return []
        batch = [self._pop_packet()]
        limit_sample = batch[0].start_sample + BATCH_SECONDS * self.header.sample_rate
        while packets and packets[0].start_sample == batch[-1].end_sample < limit_sample:
            batch.append(self._pop_packet())
        return batch

    def _process_batch(self, batch: list[_Packet]) -> None:
        payload = b"".join([packet.payload for packet in batch])
        samples = decode_samples(payload, self.header.encoding)
        wall_time = time.time() - (time.monotonic() - batch[-1].received_at)
        # The processor uses the reason only if samples are missing before the block.
        gap_reason = SKIPPED_REASON if batch[0].follows_skip else OVERFLOW_REASON
        block = AudioBlock(
            batch[0].start_sample, samples, self.header.sample_rate, wall_time, gap_reason
        )
        if len(samples):
            self._processor.process_blocks([block])
        else:
            # `process_blocks` would report an empty block with a reason as an outage.
            self._processor.restart_on_discontinuity(block)

    def _build_progress_reply(self, batch: list[_Packet]) -> bytes | None:
        """Return a reply if the progress interval has passed or a packet in `batch` is empty."""
        end_sample = batch[-1].end_sample
        interval_samples = ingest.PROGRESS_INTERVAL_SECONDS * self.header.sample_rate
        is_due = end_sample - self._last_progress_sample >= interval_samples
        if not is_due and all(packet.payload for packet in batch):
            return None
        self._last_progress_sample = end_sample
        return ingest.encode_reply("progress", sample=end_sample)

    def _pop_packet(self) -> _Packet:
        packet = self._packets.popleft()
        self._queued_bytes -= len(packet.payload) + PACKET_OVERHEAD_BYTES
        return packet

    def _mark_scheduled(self) -> bool:
        was_scheduled = self._is_scheduled
        self._is_scheduled = True
        return not was_scheduled
