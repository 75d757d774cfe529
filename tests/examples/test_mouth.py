"""examples/mouth.py, run as a script."""

import re
import subprocess
import sys

from streamseg.demo import CLIP
from streamseg.labels.phones import PHONES
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import TIMEOUT_SECONDS, UNPACED_OPTIONS

COMMAND = [sys.executable, REPOSITORY_ROOT / "examples/mouth.py"]


def test_draws_the_mouth_shape_of_every_phone(start_daemon, demo_segmentation):
    daemon = start_daemon("--source", CLIP, *UNPACED_OPTIONS)
    output = subprocess.check_output(
        [*COMMAND, daemon.endpoint], text=True, timeout=TIMEOUT_SECONDS
    )
    labels = [boundary.label for boundary in demo_segmentation.boundaries if boundary.label]
    expected = [(PHONES[label].mouth, label) for label in labels]
    assert re.findall(r"(?m)^  ([A-H])  (\w+)$", output) == expected


def test_invalid_endpoint_exits_with_a_one_line_error():
    result = subprocess.run([*COMMAND, "nonsense"], capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "nonsense" in line
