"""Read the shell commands from the service guide, so that the tests run them verbatim."""

import re

from tests.support.paths import REPOSITORY_ROOT

GUIDE_PATH = REPOSITORY_ROOT / "docs/guides/service.md"
#: The guide's placeholder is used as the account name, so that its commands need no editing.
GROUP_MEMBER = "YOUR_NAME"


def read_commands(heading):
    """Return the lines of the first shell block under `heading`."""
    pattern = rf"## {re.escape(heading)}\n.*?```sh\n(.*?)```"
    return re.search(pattern, GUIDE_PATH.read_text(), re.DOTALL)[1].splitlines()


def read_environment_commands(heading):
    """Return the commands that build a virtual environment.

    They are too slow under emulation and do not need systemd, so they run in a chroot.
    """
    return [command for command in read_commands(heading) if _builds_environment(command)]


def read_service_commands(heading):
    """Return the commands that `read_environment_commands` omits."""
    return [command for command in read_commands(heading) if not _builds_environment(command)]


def _builds_environment(command):
    return any(fragment in command for fragment in ("-m venv", "pip install", "warm-up"))
