"""Boot Debian under QEMU's software emulation, with no network, and run commands in it."""

import shlex
import socket
import subprocess
from contextlib import contextmanager

from tests.support.processes import wait_until
from tests.vm.image import BUILD_DIRECTORY, GUEST_CHECKOUT_PATH, ROOT_DIRECTORY

CONSOLE_LOG_PATH = BUILD_DIRECTORY / "console.log"
EXIT_STATUS_MARKER = "end of command:"
#: Host time for one command, which may have to compile the engine under emulation.
COMMAND_TIMEOUT_SECONDS = 3600


class Guest:
    """A root shell in the guest, reached through the Unix socket of a virtual serial port."""

    def __init__(self, socket_path):
        connection = socket.socket(socket.AF_UNIX)
        wait_until(lambda: connection.connect_ex(str(socket_path)) == 0)
        connection.settimeout(COMMAND_TIMEOUT_SECONDS)
        self._shell = connection.makefile("rw", errors="replace")

    def run(self, *commands, user=None):
        """Run `commands` as root or in a new login of `user`, and return their output.

        Every command must exit with status 0.
        """
        # `set -e` ignores a failure of `a` in `a && b`, unless the list is in a subshell.
        subshells = [f"({command})" for command in commands]
        script = "\n".join(["set -e", f"cd {GUEST_CHECKOUT_PATH}", *subshells])
        shell = f"runuser --login {user} --command" if user else "sh -c"
        self._shell.write(
            f"{shell} {shlex.quote(script)} </dev/null 2>&1; echo {EXIT_STATUS_MARKER}$?\n"
        )
        self._shell.flush()

        output = ""
        for line in self._shell:
            text, marker, exit_status = line.partition(EXIT_STATUS_MARKER)
            output += text
            if marker:
                assert int(exit_status) == 0, f"{script}\n{output}"
                return output.strip()
        raise AssertionError(f"the guest closed the serial port; see {CONSOLE_LOG_PATH}")

    def wait_until(self, command, timeout_seconds=60):
        """Repeat `command` until it succeeds. The timeout is in guest time."""
        loop = f"until {command}; do sleep 2; done"
        self.run(f"timeout {timeout_seconds} sh -c {shlex.quote(loop)}")

    def get_unit_property(self, unit, name):
        return self.run(f"systemctl show --value --property={name} {unit}")


@contextmanager
def boot_guest(image_path, socket_path):
    """Start QEMU on `image_path`, yield a `Guest`, and kill QEMU on exit."""
    kernel_options = (
        "root=/dev/vda rw console=ttyS0 mitigations=off systemd.wants=host-shell.service"
    )
    command = [
        *shlex.split("qemu-system-x86_64 -accel tcg -cpu Nehalem -m 3G -nodefaults -display none"),
        # The guest's clock counts instructions, so its timeouts do not depend on the host's speed.
        *("-icount", "shift=0"),
        *("-kernel", ROOT_DIRECTORY / "vmlinuz"),
        *("-initrd", ROOT_DIRECTORY / "initrd.img"),
        *("-append", kernel_options),
        *("-drive", f"file={image_path},format=raw,if=virtio,cache=unsafe"),
        *("-serial", f"file:{CONSOLE_LOG_PATH}"),
        *("-chardev", f"socket,id=shell,path={socket_path},server=on"),
        *("-device", "virtio-serial"),
        *("-device", "virtserialport,chardev=shell"),
    ]
    with subprocess.Popen(command) as qemu:
        try:
            yield Guest(socket_path)
        finally:
            qemu.kill()
