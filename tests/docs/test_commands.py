"""The command reference has exactly the CLI's commands and flags."""

import re

import pytest
import typer.main

from streamseg.cli.app import app
from tests.docs.pages import PAGE_PATHS, find_code_blocks, parse_table_rows, read_sections

ROOT_COMMAND = typer.main.get_command(app)
COMMANDS = {"streamseg": ROOT_COMMAND, **ROOT_COMMAND.commands}
SECTIONS = read_sections("reference/commands.md")
SHARED_OPTIONS_HEADING = "Shared options"


def get_flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")}


def find_flags(text):
    return set(re.findall(r"`(--?[a-z][a-z-]*)", text))


def find_documented_flags(command_name):
    """Return the flags in a command's section, and those of the shared groups that it names."""
    section = SECTIONS[command_name]
    flags = find_flags(section)
    for group, options, _ in parse_table_rows(SECTIONS[SHARED_OPTIONS_HEADING]):
        if group in section:
            flags |= find_flags(options)
    return flags


def test_sections_are_the_commands():
    assert list(SECTIONS) == ["", SHARED_OPTIONS_HEADING, *COMMANDS]


@pytest.mark.parametrize("command_name", COMMANDS)
def test_documented_flags_are_the_commands_flags(command_name):
    assert find_documented_flags(command_name) == get_flags(COMMANDS[command_name])


def test_shell_examples_use_existing_commands_and_flags():
    shell_code = "".join(block for path in PAGE_PATHS for block in find_code_blocks(path, "sh"))
    invocations = re.findall(r"(?m)(?:^|\| |bin/)streamseg ([a-z-]+)([^#\n]*)", shell_code)
    assert invocations
    for command_name, arguments in invocations:
        flags = set(re.findall(r"--[a-z-]+", arguments))
        assert flags <= get_flags(COMMANDS[command_name]), command_name
