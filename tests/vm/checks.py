"""Test the units under a real systemd: `make test-systemd`.

The tests share one boot and run in order, each from the state that the previous one left.
"""

import json

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from streamseg import segment
from streamseg.demo import CLIP
from streamseg.evaluation.metrics import count_boundaries
from tests.support.paths import CORPUS_DIRECTORY
from tests.support.processes import parse_json_lines
from tests.vm import guide, image
from tests.vm.guest import boot_guest
from tests.vm.guide import GROUP_MEMBER

LIBRISPEECH_PATH = CORPUS_DIRECTORY / "train/librispeech/1089.opus"
CONNECT_TO_HALL = "--connect=ipc:///run/streamseg-hall/events.sock"
CARD_SAMPLE_RATE = 48_000


def write_speech_file(directory):
    """Write up to 10 s of speech, padded with 2 s of silence, in the loopback card's format."""
    source_path = LIBRISPEECH_PATH if LIBRISPEECH_PATH.exists() else CLIP
    samples, sample_rate = soundfile.read(source_path, frames=160_000)
    samples = resample_poly(samples, CARD_SAMPLE_RATE, sample_rate)
    samples = np.pad(samples, 2 * CARD_SAMPLE_RATE)
    path = directory / "speech.wav"
    soundfile.write(path, np.column_stack([samples, samples]), CARD_SAMPLE_RATE)
    return path


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    directory = tmp_path_factory.mktemp("vm")
    image_path = image.build_disk_image([write_speech_file(directory)])
    with boot_guest(image_path, directory / "serial.sock") as guest:
        yield guest
        print(guest.run("journalctl --no-pager --no-hostname | grep streamseg"))


def get_status(guest):
    return json.loads(guest.run("streamseg status --json --timeout=20 || true"))


def wait_for_status(guest, text):
    guest.wait_until(f"streamseg status --json | grep -q '{text}'")


def collect_boundaries_during_playback(guest, executable, options):
    script = [
        f"timeout 120 {executable} listen --status {options} >~/events & listener=$!",
        "timeout 100 sh -c 'until grep -qs running ~/events; do sleep 1; done'",
        "aplay -q -D plughw:Loopback,1 /srv/speech.wav",
        "sleep 2",
        "kill $listener",
        "cat ~/events",
    ]
    output = guest.run("rm -f ~/events", "; ".join(script), user=GROUP_MEMBER)
    return [event for event in parse_json_lines(output) if event["type"] == "boundary"]


def assert_publishes_boundaries(guest, options="", executable="streamseg"):
    """Assert that a subscriber receives the boundaries that the host finds in the played file."""
    boundaries = collect_boundaries_during_playback(guest, executable, options)
    segmentation = segment(image.ROOT_DIRECTORY / "srv/speech.wav")
    for tier in ("word", "phone"):
        received = np.unique([event["time"] for event in boundaries if event["tier"] == tier])
        expected = segmentation.times(tier)
        # Playback starts at an unknown stream time, so try each pairing of the first boundaries.
        offsets = (received[:5, None] - expected[:5]).ravel()
        f1 = max(count_boundaries(received - offset, expected, 0.02).f1 for offset in offsets)
        print(f"{tier}: {len(received)} received, {len(expected)} expected, F1 {f1:.2f}")
        assert f1 > 0.75


def test_system_unit_becomes_ready_without_a_sound_driver(guest):
    assert "alsa" not in guest.run("cat /proc/devices")
    guest.run(*guide.read_service_commands("System unit"))
    assert guest.get_unit_property("streamseg", "SubState") == "running"
    assert get_status(guest)["state"] == "waiting"


def test_group_member_receives_boundaries_from_a_hot_plugged_card(guest):
    guest.run("modprobe snd-aloop")
    assert_publishes_boundaries(guest)
    assert guest.get_unit_property("streamseg", "NRestarts") == "0"


def test_user_outside_the_group_is_denied_access(guest):
    guest.run("useradd --create-home nonmember")
    assert "no permission" in guest.run("! streamseg listen", user="nonmember")


def test_reload_preserves_the_pid_and_the_run_id(guest):
    pid = guest.get_unit_property("streamseg", "MainPID")
    run_id = get_status(guest)["run"]
    guest.run(
        """sed -i 's/^preset = "default"/preset = "low-latency"/' /etc/streamseg/streamseg.toml""",
        "systemctl reload streamseg",
    )
    wait_for_status(guest, "low-latency")
    assert guest.get_unit_property("streamseg", "MainPID") == pid
    assert get_status(guest)["run"] == run_id


def test_watchdog_restarts_the_daemon_after_sigstop(guest):
    pid = guest.get_unit_property("streamseg", "MainPID")
    guest.run(f"kill -STOP {pid}")
    guest.wait_until("journalctl --unit=streamseg | grep -q 'Watchdog timeout'")
    wait_for_status(guest, "running")
    assert guest.get_unit_property("streamseg", "NRestarts") == "1"
    assert guest.get_unit_property("streamseg", "MainPID") != pid


def test_template_instance_shares_the_card(guest):
    guest.run("""echo 'sources.hall.input = "mic"' >/etc/streamseg/hall.toml""")
    guest.run(*guide.read_commands("Additional instances"))
    assert_publishes_boundaries(guest, CONNECT_TO_HALL)
    guest.run("systemctl stop streamseg@hall")
    assert guest.get_unit_property("streamseg@hall", "Result") == "success"


def test_different_card_with_the_same_index_is_not_recorded(guest):
    driver = "/sys/bus/platform/drivers/snd_aloop"
    guest.run(f"echo snd_aloop.0 >{driver}/unbind", "modprobe snd-dummy index=0")
    wait_for_status(guest, "Loopback.*no other input")
    guest.run("modprobe --remove --wait=5000 snd-dummy", f"echo snd_aloop.0 >{driver}/bind")
    wait_for_status(guest, "running")


def test_user_unit_publishes_boundaries(guest):
    guest.run("systemctl stop streamseg", f"loginctl enable-linger {GROUP_MEMBER}")
    guest.wait_until(f"test -S /run/user/$(id -u {GROUP_MEMBER})/bus")
    guest.run(*guide.read_service_commands("User unit"), user=GROUP_MEMBER)
    assert_publishes_boundaries(guest, executable="~/.local/share/streamseg/bin/streamseg")
    guest.run("systemctl --user stop streamseg", user=GROUP_MEMBER)


def test_upgrade_from_0_2_0_starts_the_unit_and_its_enabled_instances(guest):
    guest.run(*guide.read_service_commands("Upgrade from 0.2.0"))
    assert guest.get_unit_property("streamseg", "SubState") == "running"
    assert guest.get_unit_property("streamseg@hall", "SubState") == "running"
    guest.run("systemctl stop streamseg@hall")


def test_upgrade_recompiles_a_changed_kernel(guest):
    wait_for_status(guest, "silent")
    # The clipping threshold is compiled into a kernel whose previous version is in the cache.
    meter_path = "streamseg/daemon/meter.py"
    guest.run(f"grep -F '= 0.999' {meter_path}", rf"sed -i 's/= 0\.999/= 0.0/' {meter_path}")
    guest.run(*guide.read_commands("Upgrade"))
    wait_for_status(guest, "clipping")


@pytest.mark.usefixtures("guest")
def test_upgrade_from_0_2_0_replaces_an_environment_of_debians_python():
    image.run_in_chroot("/usr/bin/python3 -m venv --clear /opt/streamseg")
    image.run_in_chroot(*guide.read_environment_commands("Upgrade from 0.2.0"))
    environment_version = image.run_in_chroot("/opt/streamseg/bin/python --version")
    assert environment_version == image.run_in_chroot('"$PYTHON" --version')
