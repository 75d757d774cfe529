"""The phone labels and syllables of a daemon, from the subscriber to the terminal panel."""

import pytest

from streamseg.demo import CLIP
from streamseg.display.terminal import StreamPanel
from streamseg.events import ALL_TIERS
from tests.support.paths import create_socket_directory
from tests.support.processes import UNPACED_OPTIONS, create_daemon_starter, get_boundary_keys


@pytest.fixture(scope="module")
def demo_events():
    """All events of a daemon that publishes every tier of the demo clip."""
    tier_options = [f"--tier={tier}" for tier in ALL_TIERS]
    with create_socket_directory() as directory, create_daemon_starter(directory) as start_daemon:
        daemon = start_daemon("--source", CLIP, *UNPACED_OPTIONS, *tier_options)
        with daemon.subscribe(tiers=ALL_TIERS) as events:
            return list(events)


def get_labels(events):
    return [event.label for event in events if event.type == "boundary"]


def test_subscriber_receives_the_boundaries_of_all_tiers(demo_events, all_tier_segmentation):
    expected = all_tier_segmentation.boundaries
    assert get_boundary_keys(demo_events) == get_boundary_keys(expected)


def test_subscriber_receives_the_phone_labels(demo_events, all_tier_segmentation):
    assert get_labels(demo_events) == get_labels(all_tier_segmentation.boundaries)


def test_panel_shows_the_latest_phone_labels(demo_events):
    panel = StreamPanel("demo", demo_events[0].run, list(ALL_TIERS))
    for event in demo_events:
        panel.add_event(event)
    phone_labels = [label for label in get_labels(demo_events) if label]
    assert " ".join(phone_labels[-3:]) in panel.render_lines(80)[-1].plain
