"""Which statuses count as a problem."""

import pytest

from streamseg.client.health import diagnose_stream
from tests.protocol.messages import build_status


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"state": "ended"},
        {"lag": 5.0, "latency": {"word": 7.0}},
        {"signal": "silent", "call": True},
    ],
    ids=["running", "ended", "lag within the latency", "silent call"],
)
def test_healthy_stream_has_no_problem(overrides):
    assert diagnose_stream(build_status(**overrides)) == ""


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"state": "failed", "detail": "no input"}, "no input"),
        ({"state": "stopped"}, "stopped"),
        ({"lag": 2.5}, "lag of 2.5 s exceeds 1 s"),
        ({"signal": "clipping"}, "clipping"),
    ],
)
def test_problem_is_described(overrides, expected):
    assert expected in diagnose_stream(build_status(**overrides))
