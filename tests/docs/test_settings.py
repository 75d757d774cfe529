"""The settings reference has exactly the config file's keys, and the presets' latency bounds."""

import pytest

from streamseg import Segmenter
from streamseg.config import CurveSettings, Source, _ConfigFile
from streamseg.settings import Section
from tests.docs.pages import find_identifiers, parse_table_rows, read_sections

SECTIONS = read_sections("reference/settings.md")
#: The schema of each table of the config file, by its heading on the page.
TABLE_SCHEMAS = {
    f"`[{name}]`": field.annotation
    for name, field in _ConfigFile.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
} | {"`[sources.NAME]`": Source}


def find_documented_keys(heading):
    """Return the keys in the first column of a section's table."""
    first_cells = [row[0] for row in parse_table_rows(SECTIONS[heading])]
    return find_identifiers(" ".join(first_cells))


def test_every_top_level_key_is_documented():
    table_names = find_identifiers(" ".join(SECTIONS)) - {"NAME"}
    assert find_documented_keys("") | table_names == set(_ConfigFile.model_fields)


@pytest.mark.parametrize("heading", TABLE_SCHEMAS)
def test_documented_keys_are_the_tables_keys(heading):
    assert find_documented_keys(heading) == set(TABLE_SCHEMAS[heading].model_fields)


def test_curve_keys_are_documented():
    assert set(CurveSettings.model_fields) <= find_identifiers(SECTIONS["`[daemon]`"])


@pytest.mark.parametrize("preset", ["default", "low-latency", "paper"])
def test_latency_bounds_match_the_segmenter(preset):
    (row,) = (row for row in parse_table_rows(SECTIONS["Presets"]) if row[0] == f"`{preset}`")
    latency = Segmenter(preset=preset).latency
    expected_milliseconds = [round(1000 * latency[tier]) for tier in ("phone", "word", "speech")]
    assert [int(cell) for cell in row[2:]] == expected_milliseconds
