"""Pins a microphone to the input that it first opened.

When an input disappears, its name may resolve to another: ALSA has fallbacks, card numbers are
reused, and a sound server moves recordings to another source. Recording that other input would
capture audio that was not requested, so the device, the card and the source are all compared.
"""

from streamseg.errors import AudioError
from streamseg.sources.microphone.devices import (
    find_device_by_name,
    find_device_by_stable_name,
    get_open_card_names,
    get_stable_name,
)
from streamseg.sources.microphone.messages import DeviceIdentity, InputDevice
from streamseg.sources.microphone.pulse import SoundServer, route_recordings

#: The sources that a sound server offers while it has no real device.
PLACEHOLDER_SOURCES = ("auto_null", "auto_null.monitor")


class DevicePin:
    """Determines an input's identity on the first opening, and enforces it afterwards.

    Call `find_device`, `check_card` and `check_source` in that order. Each fills in its field of
    `identity` if that is None, and raises `AudioError` if the input differs from it.
    """

    def __init__(self, identity: DeviceIdentity) -> None:
        self.identity = identity
        self._server: SoundServer | None = None

    def find_device(self, name: str) -> InputDevice:
        """Return the pinned device, or on the first opening the one that `name` selects."""
        source = self.identity.source
        if source:
            self._server = SoundServer.connect()
            if not self._server or source not in self._server.list_sources().values():
                raise self._create_unavailable_error()
        route_recordings(source)
        if self.identity.device is None:
            device = find_device_by_name(name)
            self.identity = self.identity._replace(device=get_stable_name(device))
            return device
        pinned_device = find_device_by_stable_name(self.identity.device)
        if pinned_device is None:
            raise self._create_unavailable_error()
        return pinned_device

    def check_card(self) -> None:
        """Check the ALSA card, after the stream is opened and before it is started."""
        card = get_open_card_names()
        if self.identity.card is None:
            self.identity = self.identity._replace(card=card)
        if card != self.identity.card:
            raise self._create_unavailable_error()
        if not card and not self._server:
            self._server = SoundServer.connect()

    def check_source(self) -> None:
        """Check the sound server's source, after each block is read and before it is sent.

        The server announces a move before it sends any audio of the new source.
        """
        source = self._server.get_recorded_source() if self._server else ""
        if self.identity.source is None:
            if source in PLACEHOLDER_SOURCES:
                raise AudioError("the sound server has no input")
            self.identity = self.identity._replace(source=source)
        if source != self.identity.source:
            raise self._create_unavailable_error()

    def _create_unavailable_error(self) -> AudioError:
        name = self.identity.source or self.identity.card or self.identity.device
        return AudioError(f"{name} is disconnected or busy, and no other input is substituted")
