"""Messages and log records on stderr."""

import logging
import os
import sys
from contextlib import suppress
from typing import override

from streamseg.text import escape_control_characters

_MESSAGE_PREFIX = "streamseg: "
_SYSLOG_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4}
_SYSLOG_INFO_PRIORITY = 6
_STDERR_DESCRIPTOR = 2


def print_to_stderr(message: object) -> None:
    """Print `message` as one line, with the program's name and with control characters escaped."""
    print(f"{_MESSAGE_PREFIX}{escape_control_characters(message)}", file=sys.stderr)


def configure_logging() -> None:
    """Send the package's log records, from level INFO, to stderr."""
    logger = logging.getLogger("streamseg")
    logger.addHandler(_StderrHandler())
    logger.setLevel(logging.INFO)


class _StderrHandler(logging.Handler):
    """Writes a record, and each line of its traceback, with a prefix."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        prefix = _MESSAGE_PREFIX
        if _is_stderr_journal():
            # systemd's journal adds the name and time, and parses a priority from the prefix.
            prefix = f"<{_SYSLOG_PRIORITIES.get(record.levelno, _SYSLOG_INFO_PRIORITY)}>"
        lines = [record.getMessage()]
        if record.exc_info:
            lines += logging.Formatter().formatException(record.exc_info).splitlines()
        text = "".join(f"{prefix}{escape_control_characters(line)}\n" for line in lines)
        # A service must keep running when the reader of its log has exited.
        with suppress(OSError):
            sys.stderr.write(text)


def _is_stderr_journal() -> bool:
    status = os.fstat(_STDERR_DESCRIPTOR)
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
