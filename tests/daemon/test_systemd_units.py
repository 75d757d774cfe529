"""The systemd units, as far as they can be tested without a running systemd; see also tests/vm."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from streamseg import Subscriber
from tests.support import needs
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import STREAMSEG_COMMAND, TIMEOUT_SECONDS, collect_until

UNIT_PATHS = {
    "system": REPOSITORY_ROOT / "systemd/streamseg.service",
    "template": REPOSITORY_ROOT / "systemd/streamseg@.service",
    "user": REPOSITORY_ROOT / "systemd/user/streamseg.service",
}
CONFINED_COMMAND = [sys.executable, REPOSITORY_ROOT / "tests/support/confined.py"]

pytestmark = needs.program("systemd-analyze")


def analyze_unit(unit_path, directory, *arguments):
    """Run `systemd-analyze` on a copy of the unit whose executable exists."""
    copy_path = directory / unit_path.name.replace("@", "@instance")
    unit_text = re.sub(r"ExecStart=\S+", f"ExecStart={sys.executable}", unit_path.read_text())
    copy_path.write_text(unit_text)
    command = ["systemd-analyze", *arguments, copy_path]
    return subprocess.run(command, capture_output=True, text=True)


def get_serve_options(unit_text, directory):
    """Return the unit's `serve` options, with the example config and a socket in `directory`."""
    options = re.search(r"ExecStart=\S+ serve (.*)", unit_text)[1]
    options = re.sub(r"\S+\.toml", str(REPOSITORY_ROOT / "config/streamseg.toml"), options)
    return re.sub(r"ipc://\S+", f"ipc://{directory}/events.sock", options).split()


@pytest.mark.parametrize("unit", UNIT_PATHS)
def test_unit_passes_verification(socket_directory, unit):
    result = analyze_unit(UNIT_PATHS[unit], socket_directory, "verify", "--recursive-errors=no")
    assert result.stderr == ""
    assert result.returncode == 0


@pytest.mark.parametrize("unit", ["system", "template"])
def test_unit_has_low_security_exposure(socket_directory, unit):
    arguments = ["security", "--offline=true", "--threshold=25"]
    assert analyze_unit(UNIT_PATHS[unit], socket_directory, *arguments).returncode == 0


def test_template_differs_from_system_unit_only_by_instance_name():
    template_text = UNIT_PATHS["template"].read_text().replace("%i.toml", "streamseg.toml")
    assert re.sub(r"-%i| \(%i\)", "", template_text) == UNIT_PATHS["system"].read_text()


@needs.portaudio
@needs.program("pulseaudio")
@pytest.mark.parametrize("unit", UNIT_PATHS)
def test_exec_start_works_under_syscall_filter(
    start_daemon, socket_directory, sound_server, sentence_path, unit
):
    unit_text = UNIT_PATHS[unit].read_text()
    has_filter = "SystemCallFilter=" in unit_text
    wrapper = [*CONFINED_COMMAND, UNIT_PATHS[unit]] if has_filter else []
    sound_server.start()
    daemon = start_daemon(
        *get_serve_options(unit_text, socket_directory),
        endpoint=None,
        command=[*wrapper, *STREAMSEG_COMMAND],
        env=sound_server.environment,
    )
    endpoint = re.search(r"ipc://\S+", daemon.wait_for_log("ready").log)[0]
    with Subscriber(endpoint, status=True, timeout=TIMEOUT_SECONDS) as subscriber:
        collect_until(subscriber, lambda event: getattr(event, "state", "") == "running")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("reloaded")
        player = sound_server.play(sentence_path)
        collect_until(subscriber, lambda event: event.type == "boundary" and event.tier == "word")
    player.kill()
    player.wait()
    if has_filter:
        (capture_process,) = psutil.Process(daemon.process.pid).children()
        assert "Seccomp:\t2" in Path(f"/proc/{capture_process.pid}/status").read_text()
    daemon.process.terminate()
    assert daemon.wait() == 0


class TestSyscallFilter:
    """`os.nice` needs a system call in the group @resources."""

    NICE_COMMAND = (sys.executable, "-c", "import os; os.nice(1)")

    def test_allows_listed_syscall(self):
        result = subprocess.run([*CONFINED_COMMAND, UNIT_PATHS["system"], *self.NICE_COMMAND])
        assert result.returncode == 0

    def test_denies_excluded_syscall(self, tmp_path):
        unit_path = tmp_path / "unit"
        unit_path.write_text(f"{UNIT_PATHS['system'].read_text()}\nSystemCallFilter=~@resources\n")
        command = [*CONFINED_COMMAND, unit_path, *self.NICE_COMMAND]
        assert b"PermissionError" in subprocess.run(command, capture_output=True).stderr
