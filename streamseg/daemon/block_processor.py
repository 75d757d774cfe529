"""Runs the engine on one stream's audio blocks, and publishes the results.

A `Segmenter` needs contiguous audio with one sample rate and one configuration. When a block breaks
any of these, the processor finishes the segmenter and creates another at the block's first sample,
so times stay on the source's timeline. Missing samples are published as a `gap`. A new sample rate
also begins a new run, since sample indices then change their meaning.
"""

import logging
import math

import numpy as np

from streamseg.config import StreamConfig
from streamseg.daemon.meter import LevelMeter
from streamseg.daemon.stream_publisher import StreamPublisher
from streamseg.events import SIGNAL_WARNINGS, End, Heartbeat, Signal, Start, State
from streamseg.segmenter import Segmenter
from streamseg.sources.block import AudioBlock

#: The `reason` of a gap for which the block gives none: a queue dropped the audio.
OVERFLOW_REASON = "the worker fell behind and the buffer overflowed"
STALL_DETAIL = "the source is sending no audio"
#: The minimum time between two warnings about one stream's lost audio.
LOSS_LOG_INTERVAL_SECONDS = 60

logger = logging.getLogger(__name__)


class BlockProcessor:
    """The segmenter and level meter of one stream. One thread at a time may call its methods.

    Attributes:
        config: any thread may replace it; the segmenter then restarts at the next block.
    """

    def __init__(self, config: StreamConfig, publisher: StreamPublisher) -> None:
        self.config = config
        self._publisher = publisher
        self._meter = LevelMeter()
        self._segmenter: Segmenter | None = None
        #: The configuration that `_segmenter` was created with; None once it has been finished.
        self._segmenter_config: StreamConfig | None = None
        self._last_loss_logged_at = -math.inf

    def process_blocks(self, blocks: list[AudioBlock]) -> None:
        """Segment one or more `blocks`, in order, and publish their events.

        An empty block with a `gap_reason` reports an outage, and sets the state to "waiting".
        """
        for block in _merge_contiguous_blocks(blocks):
            # The rate is 0 if the source has never been opened.
            if block.sample_rate:
                self.restart_on_discontinuity(block)
            if block.gap_reason and not len(block.samples):
                self._update_state("waiting", block.gap_reason)
            elif self._segmenter:
                self._update_state("running", "")
                self._process_block(self._segmenter, block)

    def report_stall(self) -> None:
        """Set the state to "waiting", because the source has stopped yielding blocks."""
        self._update_state("waiting", STALL_DETAIL)

    def flush_segmenter(self) -> None:
        """Close the open units and publish the pending boundaries. The next block restarts it."""
        if self._segmenter:
            self._segmenter_config = None
            self._publisher.send_boundaries(self._segmenter.finish())
            watermarks = self._segmenter.watermarks
            self._publisher.status = self._publisher.status._replace(watermarks=watermarks)

    def end_stream(self, state: State, detail: str, *, flush: bool = True) -> None:
        """Publish `end`, after the pending boundaries unless `flush` is False."""
        if flush:
            self.flush_segmenter()
        self._publisher.send_state_change(End, state, detail)

    def restart_on_discontinuity(self, block: AudioBlock) -> None:
        """Create a segmenter at `block.start_sample`, unless the current one can continue there.

        Publishes the previous segmenter's pending boundaries, `start` if a run begins, and `gap`
        if samples are missing. The samples of `block` are not processed.
        """
        segmenter = self._segmenter
        if segmenter is None or segmenter.sample_rate != block.sample_rate:
            self._begin_run(block)
        elif segmenter.position != block.start_sample or self.config is not self._segmenter_config:
            expected_sample = segmenter.position
            self.flush_segmenter()
            new_segmenter = self._create_segmenter(block, watermark=expected_sample)
            self._advance_to_block(new_segmenter, block, expected_sample)

    def _begin_run(self, block: AudioBlock) -> None:
        publisher = self._publisher
        if self._segmenter:
            self.end_stream("waiting", "the sample rate changed")
            publisher.begin_run()
        segmenter = self._create_segmenter(block, watermark=0)
        publisher.status = publisher.status._replace(wall_time=block.wall_time)
        publisher.send_state_change(Start, "running")
        logger.info("%s: receiving audio at %d Hz", publisher.stream_name, block.sample_rate)
        self._advance_to_block(segmenter, block, expected_sample=0)

    def _create_segmenter(self, block: AudioBlock, watermark: int) -> Segmenter:
        """Replace the segmenter, and describe it in the status with every tier at `watermark`."""
        # Read once, since another thread may replace it.
        config = self.config
        self._segmenter_config = config
        self._segmenter = Segmenter(
            block.sample_rate,
            tiers=config.tiers,
            settings=config.settings,
            model=config.model,
            start=block.start_sample,
        )
        self._publisher.status = self._publisher.status._replace(
            sample_rate=block.sample_rate,
            preset=config.settings.preset,
            model=self._segmenter.model.identity,
            latency=self._segmenter.latency,
            watermarks=dict.fromkeys(self._segmenter.tiers, watermark),
            audio=config.audio,
        )
        return self._segmenter

    def _advance_to_block(
        self, segmenter: Segmenter, block: AudioBlock, expected_sample: int
    ) -> None:
        """Publish any gap before `block`, and only then move the status to its first sample."""
        if block.start_sample > expected_sample:
            self._report_gap(expected_sample, block)
        self._publisher.status = self._publisher.status._replace(
            sample=segmenter.position,
            wall_time=block.wall_time - len(block.samples) / block.sample_rate,
            watermarks=segmenter.watermarks,
        )

    def _process_block(self, segmenter: Segmenter, block: AudioBlock) -> None:
        publisher = self._publisher
        boundaries = segmenter.feed(block.samples)
        if publisher.status.audio:
            publisher.send_audio_with_boundaries(
                block.start_sample, block.samples, block.sample_rate, boundaries
            )
        else:
            publisher.send_boundaries(boundaries)
        self._meter.feed(block.samples, block.sample_rate)
        signal = self._meter.signal
        if signal != publisher.status.signal:
            self._log_signal_change(signal)
        publisher.status = publisher.status._replace(
            sample=block.end_sample,
            wall_time=block.wall_time,
            watermarks=segmenter.watermarks,
            level=self._meter.level_db,
            signal=signal,
        )

    def _log_signal_change(self, signal: Signal) -> None:
        if signal == "ok":
            logger.info("%s: the input level is normal", self._publisher.stream_name)
        else:
            logger.warning("%s: %s", self._publisher.stream_name, SIGNAL_WARNINGS[signal])

    def _report_gap(self, start_sample: int, block: AudioBlock) -> None:
        """Publish and count the gap from `start_sample` to `block`, and log it, rate-limited."""
        publisher = self._publisher
        status = publisher.status
        reason = block.gap_reason or OVERFLOW_REASON
        lost_samples = block.start_sample - start_sample
        publisher.send_gap(start_sample, block.start_sample, reason)
        publisher.status = status._replace(lost_samples=status.lost_samples + lost_samples)
        # `_update_state` logs an outage.
        is_outage = status.state == "waiting" or not len(block.samples)
        is_log_due = block.wall_time - self._last_loss_logged_at > LOSS_LOG_INTERVAL_SECONDS
        if is_log_due and not is_outage:
            self._last_loss_logged_at = block.wall_time
            lost_seconds = lost_samples / block.sample_rate
            logger.warning("%s: lost %.2f s: %s", publisher.stream_name, lost_seconds, reason)

    def _update_state(self, state: State, detail: str) -> None:
        """Publish and log `state` and `detail`, if either differs from the current status."""
        publisher = self._publisher
        if publisher.status.state == state and publisher.status.detail == detail:
            return
        publisher.send_state_change(Heartbeat, state, detail)
        if detail:
            logger.warning("%s: %s (trying again)", publisher.stream_name, detail)
        else:
            logger.info("%s: the input has recovered", publisher.stream_name)


def _merge_contiguous_blocks(blocks: list[AudioBlock]) -> list[AudioBlock]:
    """Concatenate contiguous blocks. Larger blocks cost less, so a lagging worker catches up."""
    if len(blocks) == 1:
        return blocks
    groups = [[blocks[0]]]
    for block in blocks[1:]:
        if _can_merge(groups[-1][-1], block):
            groups[-1].append(block)
        else:
            groups.append([block])
    return [_concatenate_blocks(group) for group in groups]


def _can_merge(previous: AudioBlock, block: AudioBlock) -> bool:
    is_contiguous = (
        block.start_sample == previous.end_sample and block.sample_rate == previous.sample_rate
    )
    return is_contiguous and not (previous.gap_reason or block.gap_reason)


def _concatenate_blocks(blocks: list[AudioBlock]) -> AudioBlock:
    """Return one block with the first block's start and the last block's wall time."""
    if len(blocks) == 1:
        return blocks[0]
    samples = np.concatenate([block.samples for block in blocks])
    return blocks[-1]._replace(start_sample=blocks[0].start_sample, samples=samples)
