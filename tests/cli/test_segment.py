"""The outputs of `segment`, compared with the library's segmentation."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call

from streamseg.annotations.readers import read_labels
from streamseg.annotations.textgrid_parser import parse_textgrid
from streamseg.annotations.writers import FORMATS, WriterOptions
from streamseg.demo import CLIP
from streamseg.errors import SettingsError
from streamseg.events import DEFAULT_TIERS
from tests.support.processes import parse_json_lines


def read_inner_edges_with_praat(path, tier_number):
    grid = parselmouth.read(str(path))
    interval_count = call(grid, "Get number of intervals", tier_number)
    return [
        call(grid, "Get end time of interval", tier_number, interval_number)
        for interval_number in range(1, interval_count)
    ]


def read_intervals(path, tier):
    return np.array([interval[:2] for interval in read_labels([path])[tier]])


@pytest.fixture
def textgrid_path(run_command):
    run_command("segment --out a.textgrid", CLIP)
    return Path("a.textgrid")


@pytest.fixture
def nested_textgrid_path(workspace, demo_segmentation):
    """The library's segmentation, with its phones nested in its words by the TextGrid writer."""
    output = io.StringIO()
    writer = FORMATS["textgrid"].create_writer(output, WriterOptions("demo", DEFAULT_TIERS))
    writer.write(demo_segmentation.boundaries)
    writer.finish(demo_segmentation.duration)
    path = Path("nested.TextGrid")
    path.write_text(output.getvalue())
    return path


def test_json_lines_on_stdout_match_the_library(run_command, demo_segmentation):
    keys = ("tier", "edge", "sample", "time", "score")
    lines = parse_json_lines(run_command("segment", CLIP).stdout)
    assert [[line[key] for key in keys] for line in lines] == [
        [getattr(boundary, key) for key in keys] for boundary in demo_segmentation.boundaries
    ]


def test_praat_reads_the_textgrid_duration_and_tier_names(textgrid_path, demo_segmentation):
    grid = parselmouth.read(str(textgrid_path))
    assert grid.xmax == pytest.approx(demo_segmentation.duration)
    assert tuple(call(grid, "Get tier name", number) for number in (1, 2, 3)) == DEFAULT_TIERS


@pytest.mark.parametrize(("tier_number", "tier"), [(1, "speech"), (2, "word")])
def test_textgrid_tier_matches_the_library(textgrid_path, demo_segmentation, tier_number, tier):
    edges = read_inner_edges_with_praat(textgrid_path, tier_number)
    assert edges == pytest.approx(demo_segmentation.times(tier))
    assert read_intervals(textgrid_path, tier) == pytest.approx(demo_segmentation.intervals(tier))


def test_textgrid_phones_are_the_library_phones_nested_in_words(
    textgrid_path, nested_textgrid_path
):
    expected_intervals = read_intervals(nested_textgrid_path, "phone")
    edges = read_inner_edges_with_praat(textgrid_path, 3)
    assert edges == pytest.approx(np.unique(expected_intervals))
    assert textgrid_path.read_text() == nested_textgrid_path.read_text()


def test_textgrid_phones_without_words_match_the_library(run_command, demo_segmentation):
    path = Path("a.TextGrid")
    run_command(f"segment --tier phone --out {path}", CLIP)
    assert read_inner_edges_with_praat(path, 1) == pytest.approx(demo_segmentation.times("phone"))
    assert read_intervals(path, "phone") == pytest.approx(demo_segmentation.intervals("phone"))


def test_audacity_word_labels_match_the_library(run_command, demo_segmentation):
    run_command("segment --out a.txt", CLIP)
    rows = [line.split("\t") for line in Path("a.txt").read_text().splitlines()]
    intervals = np.array([row[:2] for row in rows if row[2].startswith("word")], float)
    assert intervals == pytest.approx(demo_segmentation.intervals("word"), abs=1e-6)


def test_each_clip_has_the_samples_of_its_word(run_command, demo_samples, demo_segmentation):
    run_command("segment --out a.txt --clips .", CLIP)
    sample_ranges = np.rint(demo_segmentation.intervals("word") * 16_000).astype(int)
    clip_paths = sorted(Path("demo").iterdir())
    for (start, end), clip_path in zip(sample_ranges, clip_paths, strict=True):
        assert np.array_equal(soundfile.read(clip_path)[0], demo_samples[start:end])


def test_csv_escapes_a_file_name_that_is_a_formula(run_command):
    shutil.copy("in/a.wav", '=1,"x".wav')
    rows = csv.DictReader(run_command('segment =1,"x".wav --format=csv').stdout.split())
    assert {row["stream"] for row in rows} == {'./=1,"x".wav'}


def test_resuming_with_another_tier_writes_its_labels_and_clips(run_command):
    for tier in ("speech", "phone"):
        command = f"segment in/a.wav --out=out --format=textgrid --clips=c --resume --tier={tier}"
        assert run_command(command).exit_code == 0
        grid = parse_textgrid(Path("out/a.TextGrid").read_text())
        assert [name for name, _ in grid] == [tier]
        assert Path(f"c/a/{tier}-00001.wav").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("--clips=c --tier=speech --clip-tier=word", "--tier word"),
        ("--doubtful", "--doubtful .* --format textgrid"),
        ("--format=textgrid --each-channel --channel=2", "--channel 2"),
        ("--format=textgrid --each-channel --clips=c", "--clips c"),
        ("--format=rhubarb --tier=word", "--tier phone"),
        ("--format=rhubarb --preset=paper", "'paper'"),
        ("--format=rhubarb --labels=ipa", "--labels ipa"),
        ("--resume --out=a.csv", "--resume .* a.csv"),
    ],
)
def test_incompatible_options_are_rejected(run_command, arguments, expected_text):
    with pytest.raises(SettingsError, match=expected_text):
        run_command(f"segment in/a.wav {arguments}")
