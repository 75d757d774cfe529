import shutil

import pytest

from streamseg.model.loading import BUNDLED_DIRECTORY


@pytest.fixture
def model_directory(tmp_path):
    """A copy of the bundled default model."""
    return shutil.copytree(BUNDLED_DIRECTORY / "default", tmp_path / "model")
