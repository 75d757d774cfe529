"""A daemon started with `--tier speech`, as its subscribers see it."""

import pytest

from streamseg import StreamsegError
from streamseg.demo import CLIP
from streamseg.display.terminal import StreamPanel
from tests.support.paths import create_socket_directory
from tests.support.processes import create_daemon_starter


@pytest.fixture(scope="module")
def daemon():
    # The clip is slowed so that it outlasts the module's tests.
    arguments = ["--source", CLIP, "--tier=speech", "--audio", "--wait-for-subscriber"]
    with create_socket_directory() as directory, create_daemon_starter(directory) as start:
        yield start(*arguments, "--speed=0.1").wait_for_log("ready")


@pytest.fixture(scope="module", autouse=True)
def first_subscription(daemon):
    """The start event, which only the first subscriber receives, and the subscribed tiers."""
    with daemon.subscribe() as subscriber:
        return next(event for event in subscriber if event.type == "start"), subscriber.kinds


def test_start_event_lists_only_the_computed_tiers(first_subscription):
    start_event, _ = first_subscription
    assert list(start_event.latency) == ["speech"]
    assert list(start_event.watermarks) == ["speech"]


def test_live_view_shows_only_the_computed_tiers(first_subscription):
    start_event, subscribed_tiers = first_subscription
    panel = StreamPanel("demo", start_event.run, subscribed_tiers)
    panel.add_event(start_event)
    assert [line.plain.split()[0] for line in panel.render_lines(80)] == ["demo", "speech"]


def test_subscribing_to_another_tier_raises(daemon):
    with (
        daemon.subscribe(tiers=["word"]) as subscriber,
        pytest.raises(StreamsegError, match="no word"),
    ):
        list(subscriber)


def test_utterances_without_the_word_tier_raises(daemon):
    with (
        daemon.subscribe(audio=True) as subscriber,
        pytest.raises(StreamsegError, match="no word"),
    ):
        list(subscriber.utterances())
