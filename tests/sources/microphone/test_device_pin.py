"""A microphone reopens the input that it first opened, or none."""

import itertools

import numpy as np
import pytest
import soundfile

from streamseg.errors import MicrophoneError
from tests.sources.microphone.inputs import WORKING_DEVICE, create_microphone, probe_identity
from tests.support import requirements

pytestmark = requirements.portaudio


def assert_silent(captured_audio):
    for audio in itertools.islice(captured_audio, 200):
        assert not audio.samples.any()


@requirements.require_program("pulseaudio")
@pytest.mark.parametrize("name", ["", "desk"])
def test_unplugged_source_is_never_replaced_by_another(
    define_alsa_devices, sound_server, socket_directory, name
):
    define_alsa_devices(default="type pulse", desk="type pulse  device mic.monitor")
    sound_server.start()
    sound_server.add_device("other")
    soundfile.write(socket_directory / "loud.wav", np.full(30 * 16_000, 0.5), 16_000)
    player = sound_server.play(socket_directory / "loud.wav", "other")
    microphone = create_microphone(name)

    with microphone.open() as (_, captured_audio):
        sound_server.remove_device()
        with pytest.raises(MicrophoneError, match=r"mic\.monitor"):
            assert_silent(captured_audio)
    with pytest.raises(MicrophoneError, match=r"mic\.monitor is disconnected"):
        probe_identity(microphone)
    sound_server.add_device()
    sound_server.run_pactl("set-default-source", "other.monitor")
    assert probe_identity(microphone).source == "mic.monitor"
    player.kill()
    player.wait()


@requirements.require_program("pulseaudio")
def test_killed_sound_server_is_not_replaced_by_the_alsa_fallback(
    define_alsa_devices, sound_server
):
    define_alsa_devices(default="type pulse  fallback backup", backup=WORKING_DEVICE)
    sound_server.start()
    microphone = create_microphone()
    probe_identity(microphone)
    sound_server.kill()
    with pytest.raises(MicrophoneError, match=r"mic\.monitor is disconnected"):
        probe_identity(microphone)


@requirements.require_program("pulseaudio")
def test_placeholder_source_is_not_pinned(define_alsa_devices, sound_server):
    sound_server.start()
    sound_server.remove_device()
    sound_server.run_pactl("load-module", "module-always-sink")
    microphone = create_microphone()
    with pytest.raises(MicrophoneError, match="has no input"):
        probe_identity(microphone)
    sound_server.add_device()
    assert probe_identity(microphone).source == "mic.monitor"


def test_partial_name_is_pinned_to_its_first_match(define_alsa_devices):
    microphone = create_microphone("usb")
    define_alsa_devices(default=WORKING_DEVICE, usb_headset=WORKING_DEVICE)
    probe_identity(microphone)
    define_alsa_devices(default=WORKING_DEVICE, usb_camera=WORKING_DEVICE)
    with pytest.raises(MicrophoneError, match="usb_headset is disconnected"):
        probe_identity(microphone)
    define_alsa_devices(
        default=WORKING_DEVICE, usb_camera=WORKING_DEVICE, usb_headset=WORKING_DEVICE
    )
    assert probe_identity(microphone).device == "usb_headset"
