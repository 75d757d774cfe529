"""Paths and directory helpers that the tests and the benchmarks share."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
CORPUS_DIRECTORY = Path(
    os.environ.get("STREAMSEG_CORPUS", REPOSITORY_ROOT.parent / "shared" / "corpus")
)


@contextmanager
def create_socket_directory():
    """Yield a temporary directory whose path leaves a socket's path within its 107-byte limit."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


def read_tree(directory):
    """Return the content of each file under `directory` that has a suffix and is not hidden."""
    return {path: path.read_bytes() for path in Path(directory).rglob("[!.]*.*")}
