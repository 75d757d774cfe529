import re

import pytest

from streamseg.engine.decoder.speech import SPEECH_TRANSITIONS
from streamseg.engine.decoder.units import UNIT_TRANSITIONS
from tests.support.paths import REPOSITORY_ROOT


@pytest.mark.parametrize(
    ("heading", "transitions"), [("Speech", SPEECH_TRANSITIONS), ("Units", UNIT_TRANSITIONS)]
)
def test_documented_state_table_matches_the_code(heading, transitions):
    page = (REPOSITORY_ROOT / "docs/internals/decoder.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)` \| `(\w+)` \| `(\w+)` \|", section, re.MULTILINE)
    assert rows == [
        (state.name, event.name, next_state.name, edge.name.lower())
        for (state, event), (next_state, edge) in transitions.items()
    ]
