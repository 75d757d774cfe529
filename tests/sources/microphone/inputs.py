"""Opens microphones through real PortAudio, and waits for their processes."""

from contextlib import suppress

import psutil

from streamseg.sources.microphone.process import Microphone
from streamseg.sources.options import SourceOptions

#: ALSA definitions of a device that opens and of one that does not.
WORKING_DEVICE = "type null"
BROKEN_DEVICE = "type hw  card 31"


def create_microphone(name=""):
    return Microphone(name, SourceOptions(sample_rate=16_000), period_seconds=0.02)


def probe_identity(microphone):
    """Open and close `microphone`, and return the identity of the input that it opened."""
    with microphone.open() as (reply, _):
        return reply.identity


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
