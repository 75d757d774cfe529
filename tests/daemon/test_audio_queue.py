"""The bounded queue between a reader and its worker."""

import threading

import numpy as np

from streamseg.daemon.audio_queue import BoundedAudioQueue
from streamseg.sources.block import AudioBlock
from tests.support.processes import TIMEOUT_SECONDS

SAMPLE_RATE = 100


def create_one_second_block(index):
    return AudioBlock(SAMPLE_RATE * index, np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE, 0.0)


def test_full_queue_drops_oldest_blocks():
    audio_queue = BoundedAudioQueue(capacity_seconds=2)
    for index in range(5):
        audio_queue.put(create_one_second_block(index), wait_for_space=False)
    assert audio_queue.queued_seconds == 2
    assert [block.sample for block in audio_queue.take_blocks()] == [300, 400]


def test_wait_times_out_after_all_blocks_are_taken():
    audio_queue = BoundedAudioQueue(capacity_seconds=2)
    audio_queue.put(create_one_second_block(0), wait_for_space=False)
    audio_queue.take_blocks()
    assert not audio_queue.wait_for_blocks(timeout_seconds=0)


def test_blocking_producer_loses_nothing_and_stays_within_capacity():
    audio_queue = BoundedAudioQueue(capacity_seconds=2)

    def produce_blocks():
        for index in range(50):
            audio_queue.put(create_one_second_block(index), wait_for_space=True)
        audio_queue.close()

    threading.Thread(target=produce_blocks, daemon=True).start()
    batches = []
    while audio_queue.wait_for_blocks(TIMEOUT_SECONDS) and not audio_queue.is_empty:
        batches.append(audio_queue.take_blocks())
    assert max(map(len, batches)) <= 2
    assert [block.sample for batch in batches for block in batch] == list(range(0, 5000, 100))


def test_closed_queue_rejects_blocks():
    audio_queue = BoundedAudioQueue(capacity_seconds=2)
    audio_queue.close()
    assert not audio_queue.put(create_one_second_block(0), wait_for_space=True)
    assert audio_queue.is_empty
