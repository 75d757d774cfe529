"""Serializes the worker threads of sources with one lock, to avoid GIL contention and starvation.

The lock is a scheduling aid and protects no data, so a worker may run without it.
"""

import threading
from contextlib import suppress

#: The maximum wait for the lock, so that one stalled worker does not block the others.
ACQUIRE_TIMEOUT_SECONDS = 0.1

# Unlike a Lock, an RLock has an owner, so a thread cannot release another thread's hold.
_worker_lock = threading.RLock()


def acquire_worker_lock() -> None:
    """Acquire the lock, or return without it after `ACQUIRE_TIMEOUT_SECONDS`."""
    _worker_lock.acquire(timeout=ACQUIRE_TIMEOUT_SECONDS)


def release_worker_lock() -> None:
    """Release the lock if the calling thread holds it."""
    with suppress(RuntimeError):
        _worker_lock.release()
