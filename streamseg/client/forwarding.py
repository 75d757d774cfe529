"""Forwards a source's audio to a daemon as a call, and keeps the call open while the source pauses.

Reading a pipe or a playlist can block for longer than the daemon's `call_timeout`, so a second
thread sends empty packets. A `Sender` is not thread-safe, so a lock serializes the two threads.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from typing import TYPE_CHECKING

from streamseg.client.sender import Sender

if TYPE_CHECKING:
    from streamseg.sources.block import AudioBlock

#: Well below the daemon's default `call_timeout`.
KEEP_ALIVE_INTERVAL_SECONDS = 0.5


def forward_audio(
    blocks: Iterable[AudioBlock],
    create_sender: Callable[[int], Sender],
    report_gap: Callable[[str], None],
) -> None:
    """Send `blocks` until they end. Samples missing between blocks become a gap in the call.

    Args:
        blocks: the blocks of a source's reader.
        create_sender: opens a call at a sample rate in Hz. A microphone that is reopened at
            another rate starts a new call.
        report_gap: called with each `gap_reason` that differs from the previous block's.

    Raises:
        RefusedError: the daemon refused the call.
        DaemonLostError: the daemon did not reply within the sender's timeout.
    """
    # A block's rate is 0 until the source has been opened once.
    opened_blocks = (block for block in _report_gaps(blocks, report_gap) if block.sample_rate)
    for sample_rate, call_blocks in itertools.groupby(opened_blocks, attrgetter("sample_rate")):
        with create_sender(sample_rate) as sender:
            _send_with_keep_alive(call_blocks, sender)


def _report_gaps(
    blocks: Iterable[AudioBlock], report_gap: Callable[[str], None]
) -> Iterator[AudioBlock]:
    previous_reason = ""
    for block in blocks:
        if block.gap_reason and block.gap_reason != previous_reason:
            report_gap(block.gap_reason)
        previous_reason = block.gap_reason
        yield block


def _send_with_keep_alive(blocks: Iterable[AudioBlock], sender: Sender) -> None:
    sender_lock = threading.Lock()
    end_event = threading.Event()

    def send_keep_alives() -> None:
        while not end_event.wait(KEEP_ALIVE_INTERVAL_SECONDS):
            with sender_lock:
                sender.send(b"")

    with ThreadPoolExecutor(1) as executor:
        keep_alive_future = executor.submit(send_keep_alives)
        try:
            for block in blocks:
                with sender_lock:
                    if keep_alive_future.done():
                        break
                    sender.skip(block.start_sample - sender.position)
                    sender.send(block.samples)
        finally:
            end_event.set()
    # Raises the error that stopped the keep-alive thread, if any.
    keep_alive_future.result()
