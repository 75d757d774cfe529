"""Fixtures of the microphone tests."""

import pytest


@pytest.fixture
def define_alsa_devices(socket_directory, sound_server, monkeypatch):
    """Point this process's microphones at the sound server, and at ALSA devices defined by name."""
    for name, value in sound_server.environment.items():
        monkeypatch.setenv(name, value)

    def write_alsa_config(**definitions):
        lines = [f"pcm.{name} {{ {definition} }}\n" for name, definition in definitions.items()]
        (socket_directory / "asound.conf").write_text("".join(lines))

    return write_alsa_config
