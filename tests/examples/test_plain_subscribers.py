"""The example subscribers, which implement the protocol without importing streamseg."""

import shutil
import subprocess
import sys

import pytest

from streamseg.demo import CLIP
from tests.support import requirements
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import TIMEOUT_SECONDS, UNPACED_OPTIONS

NODE_DIRECTORY = REPOSITORY_ROOT / "examples/node"
needs_node = requirements.skip_unless(
    shutil.which("node") and (NODE_DIRECTORY / "node_modules").is_dir(),
    f"npm install in {NODE_DIRECTORY}",
)


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(
            [sys.executable, REPOSITORY_ROOT / "examples/plain_subscriber.py"], id="pyzmq"
        ),
        pytest.param(["node", NODE_DIRECTORY / "subscriber.mjs"], marks=needs_node, id="node"),
    ],
)
def test_subscriber_prints_word_boundaries(start_daemon, demo_segmentation, command):
    daemon = start_daemon("--source", CLIP, *UNPACED_OPTIONS)
    output = subprocess.check_output(
        [*command, daemon.endpoint], text=True, timeout=TIMEOUT_SECONDS
    )
    assert output.splitlines() == [
        f"demo {boundary.edge} {boundary.sample}"
        for boundary in demo_segmentation.boundaries
        if boundary.tier == "word"
    ]
