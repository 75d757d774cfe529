"""The `keys` command. tests/daemon/test_access.py uses its keys with a daemon."""

import stat
from pathlib import Path

import pytest

from streamseg.errors import OutputError
from tests.support.paths import read_tree


def test_secret_key_file_is_private(run_command):
    assert run_command("keys server").exit_code == 0
    assert stat.S_IMODE(Path("server.key_secret").stat().st_mode) == 0o600


def test_existing_key_pair_is_not_replaced(run_command):
    run_command("keys keys/server")
    original_keys = read_tree("keys")
    with pytest.raises(OutputError, match=r"server\.key already exists"):
        run_command("keys keys/server")
    assert read_tree("keys") == original_keys
