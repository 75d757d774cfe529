"""The lifetime of the child process."""

import subprocess

import psutil

from tests.sources.microphone.inputs import has_exited
from tests.support import requirements
from tests.support.processes import STREAMSEG_COMMAND, wait_until


@requirements.portaudio
@requirements.require_program("pulseaudio")
def test_recording_ends_when_the_parent_is_killed(sound_server):
    sound_server.start()
    with subprocess.Popen([*STREAMSEG_COMMAND, "live"], env=sound_server.environment) as parent:
        wait_until(lambda: sound_server.run_pactl("list", "short", "source-outputs"))
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    assert children
    wait_until(lambda: all(map(has_exited, children)))
    wait_until(lambda: not sound_server.run_pactl("list", "short", "source-outputs"))
