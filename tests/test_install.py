"""Installation outside the checkout. These tests download packages, and need `-m install`."""

import subprocess

import pytest

from tests.support import requirements
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import parse_json_lines

#: The core package runs on a newer Python than the extras that .python-version allows for.
LATEST_PYTHON = "python3.15"

pytestmark = [pytest.mark.install, requirements.require_program(LATEST_PYTHON)]


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment_directory(request, tmp_path_factory):
    """A new virtual environment with streamseg installed from a wheel or from a git URL."""
    directory = tmp_path_factory.mktemp(request.param)

    def run_in_directory(*command):
        subprocess.run(command, cwd=directory, check=True, timeout=900)

    run_in_directory(LATEST_PYTHON, "-m", "venv", "env")
    requirement = f"git+{REPOSITORY_ROOT.as_uri()}"
    if request.param == "wheel":
        run_in_directory("env/bin/pip", "wheel", "--no-deps", REPOSITORY_ROOT)
        (requirement,) = directory.glob("*.whl")
    run_in_directory("env/bin/pip", "install", "--no-compile", requirement)
    return directory / "env"


def test_installed_demo_matches_segment(environment_directory, demo_segmentation):
    output = subprocess.check_output(
        ["bin/streamseg", "demo"], cwd=environment_directory, text=True, timeout=900
    )
    samples = [event["sample"] for event in parse_json_lines(output)]
    assert samples == [boundary.sample for boundary in demo_segmentation.boundaries]


def test_installed_package_is_marked_as_typed(environment_directory):
    package_directory = environment_directory / f"lib/{LATEST_PYTHON}/site-packages/streamseg"
    assert (package_directory / "py.typed").exists()
