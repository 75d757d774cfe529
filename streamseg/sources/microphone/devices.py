"""PortAudio's input devices. Importing this module can abort the process, so only a child does."""

import ctypes
import re
import sys
from contextlib import suppress
from pathlib import Path

import sounddevice

from streamseg.errors import AudioError
from streamseg.sources.microphone.messages import InputDevice

#: A device with this many channels is a sound server or a plug-in, which accepts any count.
MIN_VIRTUAL_CHANNEL_COUNT = 32

_CARD_NUMBER_PATTERN = re.compile(r"(?<=\(hw:)\d+")
_CAPTURE_DEVICE_PATTERN = re.compile(r"/dev/snd/pcmC(?P<card>\d+)D\d+c")


def query_input_devices() -> list[InputDevice]:
    """Return the devices that PortAudio can open for recording."""
    return [
        InputDevice(
            index=device["index"],
            name=device["name"],
            channels=device["max_input_channels"],
            rate=int(device["default_samplerate"]),
            default=_is_default_input(device["index"], device["name"]),
        )
        for device in sounddevice.query_devices()
        if device["max_input_channels"] > 0
    ]


def find_device_by_name(name: str) -> InputDevice:
    """Return the input whose name is `name` or else contains it; the default if it is empty.

    Raises:
        AudioError: no input matches, or several do.
    """
    devices = query_input_devices()
    if name:
        matches = [device for device in devices if device["name"] == name]
        # PortAudio omits a device that it cannot open, and "default" must not then match
        # "sysdefault".
        if not matches and not _is_defined_by_alsa(name):
            matches = [device for device in devices if name.lower() in device["name"].lower()]
    else:
        matches = [device for device in devices if device["default"]]
    if len(matches) == 1:
        return matches[0]

    if not name:
        problem = "no default input"
    elif matches:
        problem = f"several inputs named {name!r}"
    else:
        problem = f"no input named {name!r}"
    raise AudioError(f"found {problem}; `streamseg devices` lists them")


def find_device_by_stable_name(stable_name: str) -> InputDevice | None:
    """Return the input with this `get_stable_name`, or None if it cannot be opened."""
    for device in query_input_devices():
        if get_stable_name(device) == stable_name:
            return device
    return None


def get_stable_name(device: InputDevice) -> str:
    """Return the device's name with the card's name for its number, which replugging changes."""
    return _CARD_NUMBER_PATTERN.sub(lambda match: _read_card_name(match[0]), device["name"])


def get_open_card_names() -> str:
    """Return the joined names of the ALSA cards that this process has open for recording."""
    open_paths = [str(link.resolve()) for link in Path("/proc/self/fd").glob("*")]
    matches = map(_CAPTURE_DEVICE_PATTERN.match, open_paths)
    card_numbers = {match["card"] for match in matches if match}
    return " and ".join(sorted(map(_read_card_name, card_numbers)))


def select_channel_count(device: InputDevice, channel: int | None, sample_rate: int) -> int:
    """Return how many channels to open in order to record `channel`, or with None a downmix.

    Raises:
        AudioError: the device has no such channel.
    """
    max_count = device["channels"]
    if channel and channel > max_count:
        raise AudioError(f"{device['name']} has no channel {channel}; it has {max_count}")
    if max_count >= MIN_VIRTUAL_CHANNEL_COUNT:
        # A virtual device downmixes if it is opened with one channel.
        min_count = max(2, channel) if channel else 1
        with suppress(sounddevice.PortAudioError):
            sounddevice.check_input_settings(
                device["index"], min_count, "int16", samplerate=sample_rate
            )
            return min_count
    return max_count


def _is_default_input(index: int, name: str) -> bool:
    # If ALSA's default cannot be opened, PortAudio reports the first input that can as default.
    if sys.platform == "linux":
        return name == "default"
    return bool(index == sounddevice.default.device[0])


def _read_card_name(card_number: str) -> str:
    try:
        return Path(f"/sys/class/sound/card{card_number}/id").read_text().strip()
    except OSError:
        return f"card {card_number}"


def _is_defined_by_alsa(name: str) -> bool:
    """Return whether ALSA's configuration has a PCM called `name`, even one that cannot open."""
    if sys.platform != "linux":
        return False
    alsa = ctypes.CDLL("libasound.so.2")
    alsa.snd_config_update()
    config = ctypes.c_void_p.in_dll(alsa, "snd_config")
    return bool(config) and alsa.snd_config_search(config, f"pcm.{name}".encode(), None) == 0
