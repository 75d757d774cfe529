"""The entry point: error reporting, help, completion and start-up imports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from streamseg.annotations.writers import FORMATS
from streamseg.cli.app import app
from streamseg.demo import CLIP
from tests.support.processes import STREAMSEG_COMMAND, assert_refused, run_streamseg


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["segmnt"], "'segment'"),
        (["segment", CLIP, "--preset=papre"], "'paper'"),
        (["segment", CLIP, "--out=a.doc"], "--format"),
        (["segment", CLIP, CLIP, "--format=textgrid"], "directory"),
        (["segment", "a\x1b[2J\n.wav"], "a\\x1b[2J\\n.wav"),
        (["segment", CLIP, "--out", CLIP, "--format=csv"], "one of the recordings"),
        (["evaluate", CLIP], "has no labels"),
        (["listen", "--connect=nonsense"], "not an endpoint"),
        (["serve", "--speed=-1"], "speed"),
    ],
)
def test_user_error_is_one_line(tmp_path, arguments, expected_text):
    assert_refused(run_streamseg(*arguments, cwd=tmp_path), expected_text)


def test_full_standard_output_is_reported_in_one_line(workspace):
    with Path("/dev/full").open("w") as full_device:
        command = [*STREAMSEG_COMMAND, "segment", "in"]
        result = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert_refused(result, "standard output", "No space")


def test_version_flag_prints_the_version():
    assert run_streamseg("--version").stdout.startswith("streamseg 0.")


@pytest.mark.parametrize(
    ("command_line", "expected_words"),
    [
        ("streamseg se", ["serve", "send", "segment"]),
        ("streamseg segment --tier s", ["speech", "syllable"]),
        ("streamseg segment --preset l", ["low-latency"]),
    ],
)
def test_shell_completion(command_line, expected_words):
    environment = os.environ | {
        "_STREAMSEG_COMPLETE": "complete_bash",
        "COMP_WORDS": command_line,
        "COMP_CWORD": str(command_line.count(" ")),
    }
    assert run_streamseg(env=environment).stdout.split() == expected_words


def test_every_command_and_parameter_has_help():
    for name, command in typer.main.get_command(app).commands.items():
        assert command.help, name
        assert [parameter.name for parameter in command.params if not parameter.help] == [], name


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_is_a_choice_in_any_case(run_command, format_name):
    run_command(f"segment in --out out --format {format_name.upper()}")
    assert Path(f"out/a{FORMATS[format_name].suffix}").exists()


def test_help_and_subscriber_import_no_model_libraries():
    code = "import sys, streamseg.cli.app; from streamseg import Subscriber; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "scipy", "sklearn", "numba", "pydantic"} & set(modules)
