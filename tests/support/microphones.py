"""Virtual input devices that the real PortAudio can open, with no hardware."""

import os
import signal
import subprocess

from tests.support.processes import wait_until

_PULSEAUDIO_COMMAND = (
    "pulseaudio",
    "-n",
    "--daemonize=no",
    "--exit-idle-time=-1",
    "--use-pid-file=no",
    "--disable-shm=yes",
    "--realtime=no",
    "--high-priority=no",
)


def create_file_microphone(directory, pcm_path):
    """Return an environment in which `mic:filemic` reads raw PCM from a file or a FIFO."""
    config_path = directory / "asound.conf"
    config_path.write_text(
        "pcm.filemic { type file  slave.pcm { type null }  "
        f'file "/dev/null"  infile "{pcm_path}"  format "raw" }}\n'
        "pcm.default { type null }\n"
    )
    return {**os.environ, "ALSA_CONFIG_PATH": str(config_path), "JACK_NO_START_SERVER": "1"}


class SoundServer:
    """A private PulseAudio server whose default input records whatever `play` plays.

    Attributes:
        environment: the variables that make a process use this server.
        process: the server's process; None until `start`.
    """

    def __init__(self, directory, sample_rate=16_000):
        self.process = None
        self._directory = directory
        self._sample_rate = sample_rate
        self._module_ids_by_device = {}
        (directory / "asound.conf").write_text("pcm.default { type pulse }\n")
        (directory / "client.conf").write_text("autospawn = no\n")
        self.environment = {
            **os.environ,
            "HOME": str(directory),
            "XDG_RUNTIME_DIR": str(directory),
            "PULSE_SERVER": f"unix:{directory}/native",
            "PULSE_CLIENTCONFIG": str(directory / "client.conf"),
            "ALSA_CONFIG_PATH": str(directory / "asound.conf"),
            "JACK_NO_START_SERVER": "1",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={directory}/nobus",
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={directory}/nobus",
        }

    def start(self):
        """Start the server, wait until it responds, and add the device "mic"."""
        socket_path = self._directory / "native"
        socket_path.unlink(missing_ok=True)
        socket_module = f"module-native-protocol-unix socket={socket_path}"
        self.process = self._start_process(*_PULSEAUDIO_COMMAND, "-L", socket_module)
        wait_until(lambda: self._start_process("pactl", "info").wait() == 0)
        self.plug_in()

    def plug_in(self, name="mic"):
        """Add a null sink called `name`, whose monitor is an input device."""
        options = f"sink_name={name} rate={self._sample_rate} channels=1 format=s16le norewinds=1"
        self._module_ids_by_device[name] = self.pactl("load-module", "module-null-sink", options)

    def unplug(self, name="mic"):
        """Remove the device called `name`."""
        self.pactl("unload-module", self._module_ids_by_device.pop(name))

    def pactl(self, *arguments):
        """Run `pactl` against this server, and return its output."""
        command = ["pactl", *arguments]
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    def freeze(self):
        """Suspend the server's process."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        """Resume the server's process."""
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """Kill the server, if it has been started."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def play(self, path, name="mic"):
        """Start playing the file at `path` into the device `name`; return the player's process."""
        return self._start_process("paplay", "--latency-msec=40", "-d", name, str(path))

    def _start_process(self, *command):
        return subprocess.Popen(
            command, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
