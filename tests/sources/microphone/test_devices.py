"""Listing input devices, and selecting one by name."""

import pytest

from streamseg.errors import MicrophoneError
from streamseg.sources.microphone.process import list_input_devices
from tests.sources.microphone.inputs import (
    BROKEN_DEVICE,
    WORKING_DEVICE,
    create_microphone,
    probe_identity,
)
from tests.support import requirements

pytestmark = requirements.portaudio


@pytest.mark.parametrize("name", ["", "default", "desk"])
def test_broken_device_is_not_replaced_by_one_with_a_similar_name(define_alsa_devices, name):
    define_alsa_devices(
        default=BROKEN_DEVICE, sysdefault=WORKING_DEVICE, desk=BROKEN_DEVICE, desk2=WORKING_DEVICE
    )
    with pytest.raises(MicrophoneError, match="found no"):
        probe_identity(create_microphone(name))


def test_no_device_is_listed_as_default_if_the_default_is_broken(define_alsa_devices):
    define_alsa_devices(default=BROKEN_DEVICE, backup=WORKING_DEVICE)
    devices = [(device["name"], device["default"]) for device in list_input_devices()]
    assert devices == [("backup", False)]
