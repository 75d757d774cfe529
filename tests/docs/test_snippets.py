"""The manual's code passes strict mypy, runs, and prints the expected output."""

import csv
import os
import re
import shlex
import subprocess
import sys

import pytest
import soundfile

import streamseg
from streamseg.demo import CLIP
from tests.docs.pages import PAGE_PATHS, README_PATH, find_code_blocks
from tests.support import requirements
from tests.support.paths import REPOSITORY_ROOT
from tests.support.processes import STREAMSEG_COMMAND, UNPACED_OPTIONS

#: Each Python block, by a name that is valid for a module.
SNIPPETS = {
    f"{path.stem.replace('-', '_')}_{index}": code
    for path in PAGE_PATHS
    for index, code in enumerate(find_code_blocks(path, "python"))
}
TIMEOUT_SECONDS = 60
#: The `max_length` in the snippets that print chunks.
MAX_CHUNK_SECONDS = 3


def format_lines(rows):
    return [" ".join(map(str, row)) for row in rows]


def select_boundaries(segmentation, tier):
    return [boundary for boundary in segmentation.boundaries if boundary.tier == tier]


def assert_word_times(output, expected):
    times = [float(number) for number in output.strip("[]\n").split()]
    assert times == pytest.approx(expected.times("word"))


def assert_word_intervals(output, expected):
    *interval_lines, boundary_line = output.splitlines()
    intervals = streamseg.segment(CLIP, preset="low-latency").intervals("word")
    assert interval_lines == [f"{start:.2f} {end:.2f}" for start, end in intervals]
    assert boundary_line == str(expected.boundaries[0])


def assert_all_boundaries(output, expected):
    *feed_lines, finish_line = output.splitlines()
    assert feed_lines == format_lines(
        (boundary.tier, boundary.edge, boundary.time, boundary.sample, boundary.score)
        for boundary in expected.boundaries[: len(feed_lines)]
    )
    assert finish_line == str(expected.boundaries[len(feed_lines) :])


def assert_word_boundaries(output, expected):
    assert output.splitlines() == format_lines(
        (boundary.time, boundary.edge, boundary.score)
        for boundary in select_boundaries(expected, "word")
    )


def assert_speech_boundaries(output, expected):
    assert output.splitlines() == format_lines(
        ("demo", boundary.edge, boundary.time) for boundary in select_boundaries(expected, "speech")
    )


def assert_chunks_cover_words(output, expected):
    spans = [tuple(map(float, line.split()[1:3])) for line in output.splitlines()]
    assert max(end - start for start, end in spans) <= MAX_CHUNK_SECONDS
    for midpoint in expected.intervals("word").mean(axis=1):
        assert sum(start <= midpoint < end for start, end in spans) == 1


#: The assertion on a snippet's output, by a substring of its code.
ASSERTIONS = {
    'result.times("word")': assert_word_times,
    'result.intervals("word")': assert_word_intervals,
    "segmenter.feed(block)": assert_all_boundaries,
    'Subscriber(tiers=["word"])': assert_word_boundaries,
    'Subscriber(tiers=["speech"])': assert_speech_boundaries,
    "events.chunks(": assert_chunks_cover_words,
    'BoundaryProcessor(tiers=["word"])': assert_word_boundaries,
    "chunker.feed(block)": assert_chunks_cover_words,
}


def test_every_assertion_has_a_snippet():
    all_code = "".join(SNIPPETS.values())
    assert [substring for substring in ASSERTIONS if substring not in all_code] == []


def test_snippets_and_examples_pass_strict_mypy(tmp_path):
    requirements.require_module("pipecat")
    requirements.require_module("livekit.agents")
    for name, code in SNIPPETS.items():
        (tmp_path / f"{name}.py").write_text(code)
    paths = [*tmp_path.glob("*.py"), *REPOSITORY_ROOT.glob("examples/*.py")]
    command = [sys.executable, "-m", "mypy", "streamseg", *paths]
    result = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("code", SNIPPETS.values(), ids=list(SNIPPETS))
def test_snippet_prints_the_expected_output(
    start_daemon, socket_directory, demo_samples, demo_segmentation, code
):
    assertions = [assertion for substring, assertion in ASSERTIONS.items() if substring in code]
    assert assertions, "add an assertion on this snippet's output to ASSERTIONS"
    if "pipecat" in code:
        requirements.require_module("pipecat")
    soundfile.write(socket_directory / "talk.wav", demo_samples, 16_000)
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(socket_directory)}
    if "Subscriber" in code:
        arguments = ["--source", CLIP, "--audio", *UNPACED_OPTIONS]
        start_daemon(*arguments, endpoint=None, env=environment).wait_for_log("ready")
    command = [sys.executable, "-c", code]
    output = subprocess.check_output(
        command, cwd=socket_directory, env=environment, text=True, timeout=TIMEOUT_SECONDS
    )
    for assertion in assertions:
        assertion(output, demo_segmentation)


def test_diffs_that_replace_silero_run():
    requirements.require_module("pipecat")
    requirements.require_module("livekit.agents")
    diffs = [diff for path in PAGE_PATHS for diff in find_code_blocks(path, "diff")]
    assert diffs
    for diff in diffs:
        patched_lines = re.findall(r"(?m)^[+ ](.*)", diff)
        exec("\n".join(patched_lines), {})


def test_readme_output_is_the_actual_output():
    (transcript,) = find_code_blocks(README_PATH, "console")
    prompt_line, *documented_lines = transcript.splitlines()
    executable = shlex.join(STREAMSEG_COMMAND)
    command = prompt_line.replace("$ .venv/bin/streamseg", executable)
    output = subprocess.check_output(
        command, shell=True, cwd=REPOSITORY_ROOT, text=True, timeout=TIMEOUT_SECONDS
    )
    actual_rows = csv.DictReader(output.splitlines())
    for documented, actual in zip(csv.DictReader(documented_lines), actual_rows, strict=True):
        # The last digits depend on the order of floating-point sums, and so on the CPU.
        for column, tolerance in {"sample": 8, "time": 0.0005, "score": 0.01}.items():
            expected = pytest.approx(float(actual.pop(column)), abs=tolerance)
            assert float(documented.pop(column)) == expected
        assert documented == actual
