"""Loading a config file, with command-line options over it."""

import re
from pathlib import Path

import pytest

from streamseg.config import load_config
from streamseg.errors import SettingsError
from streamseg.settings import preset_settings
from tests.support.paths import REPOSITORY_ROOT

EXAMPLE_PATH = REPOSITORY_ROOT / "config/streamseg.toml"
#: A table that is marked as an example, with its keys, or a single key that is.
EXAMPLE_LINES_PATTERN = re.compile(r"^\[.*# example.*\n(.+\n)*|^.*# example.*\n", re.MULTILINE)
TWO_SOURCES_TEXT = """preset = "paper"
[word]
threshold = 0.7
[daemon]
speed = 2
[sources]
"küche" = {input = "a.wav", preset = "low-latency"}
hall = {input = "mic:USB", channel = 2, audio = true}
"""


def uncomment_keys(text):
    return re.sub(r"(?m)^# (?=\w+ =|\[)", "", text)


@pytest.fixture
def load_text(tmp_path):
    """A function that writes a config file with CRLF line endings, and loads it."""

    def write_and_load(text, encoding="utf-8", **options):
        path = tmp_path / "config.toml"
        path.write_text(text, encoding, newline="\r\n")
        return load_config(path, **options)

    return write_and_load


class TestPrecedence:
    def test_source_preset_overrides_file_preset_and_keeps_engine_settings(self, load_text):
        settings = load_text(TWO_SOURCES_TEXT).streams["küche"].settings
        assert settings == preset_settings("low-latency", {"word": {"threshold": 0.7}})

    def test_source_inherits_file_preset(self, load_text):
        assert load_text(TWO_SOURCES_TEXT).streams["hall"].settings.preset == "paper"

    def test_preset_option_overrides_source_preset(self, load_text):
        config = load_text(TWO_SOURCES_TEXT, preset="default")
        assert config.streams["küche"].settings.preset == "default"

    def test_option_of_zero_overrides_file(self, load_text):
        assert load_text(TWO_SOURCES_TEXT, daemon_options={"speed": 0.0}).daemon.speed == 0

    def test_option_of_none_keeps_source_keys(self, load_text):
        options = {"daemon_options": {"audio": None}, "source_options": {"channel": None}}
        streams = load_text(TWO_SOURCES_TEXT, **options).streams
        assert not streams["küche"].audio
        assert streams["hall"].audio
        assert streams["hall"].source.channel == 2

    def test_source_audio_overrides_daemon_audio(self, load_text):
        config = load_text("daemon.audio = true\nsources.a = {input = 'a.wav', audio = false}")
        assert not config.streams["a"].audio

    def test_audio_option_overrides_source_audio(self, load_text):
        text = "daemon.audio = true\nsources.a = {input = 'a.wav', audio = false}"
        assert load_text(text, daemon_options={"audio": True}).streams["a"].audio


class TestFile:
    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_encoding_is_detected(self, load_text, encoding):
        assert load_text(TWO_SOURCES_TEXT, encoding) == load_text(TWO_SOURCES_TEXT, "utf-8")

    def test_relative_input_is_resolved_against_file_directory(self, load_text, tmp_path):
        source = load_text(TWO_SOURCES_TEXT).streams["küche"].source
        assert source.input == str(tmp_path / "a.wav")

    def test_url_input_is_not_resolved_as_path(self, load_text):
        config = load_text('sources.door.input = "rtsp://door/live"')
        assert config.streams["door"].source.input == "rtsp://door/live"

    def test_unbounded_file_is_rejected(self):
        with pytest.raises(SettingsError, match="1 MB"):
            load_config(Path("/dev/zero"))

    def test_example_equals_defaults(self):
        assert load_config(EXAMPLE_PATH) == load_config()

    def test_commented_keys_equal_defaults_unless_marked_as_examples(self, load_text):
        text = EXAMPLE_LINES_PATTERN.sub("", uncomment_keys(EXAMPLE_PATH.read_text()))
        assert "\nhangover = " in text
        config = load_text(text)
        assert config.settings == preset_settings()
        assert config == load_config()

    def test_example_loads_with_every_key_uncommented(self, load_text):
        config = load_text(uncomment_keys(EXAMPLE_PATH.read_text()))
        expected = preset_settings("default", {"word": {"threshold": 0.6}})
        assert config.settings.model_copy(update={"model": None}) == expected
        assert list(config.streams) == ["mic", "desk"]


class TestErrors:
    @pytest.mark.parametrize(
        ("text", "substrings"),
        [
            ("[word]\ntreshold = 0.5", ["'word.treshold'", "did you mean 'threshold'"]),
            ("[wrod]\nthreshold = 0.5", ["'wrod'", "did you mean 'word'"]),
            ("[word]\nvoting = 'sfot'", ["word.voting", "'sfot'", "did you mean 'soft'"]),
            ("[word]\nthreshold = 7", ["word.threshold", " 7", "less than 1"]),
            ("[word]\nthreshold = '0.5'", ["word.threshold", "'0.5'"]),
            ("word = 3", [" word ", " 3", "a table"]),
            ("preset = 'lowlatency'", ["did you mean 'low-latency'"]),
            ("[sources.a]\ninput = 'mic'\nchanel = 1", ["did you mean 'channel'"]),
            ("[sources.a]\ninput = 'mic'\npreset = 'papre'", ["did you mean 'paper'"]),
            ("[daemon.curve]\nsecretkey = 'a'\nclients = 'b'", ["did you mean 'secret_key'"]),
            ("[sources.'a/b']\ninput = 'mic'", ["cannot be named 'a/b'"]),
            ("[sources.a]\ninput = 'a.raw'\nencoding = 'ulaw'", ["did you mean 'mulaw'"]),
            ("[sources.a]\ninput = 'mic'\ntrack = 2", ["track = 2", "not for a microphone"]),
            ("sources.a.input = '-'\nsources.b.input = '-'", ["2 sources", "standard input"]),
            ("[word]\nthreshold = 0,5", ["line 2"]),
        ],
    )
    def test_error_identifies_invalid_setting(self, load_text, text, substrings):
        with pytest.raises(SettingsError) as error:
            load_text(text)
        for substring in substrings:
            assert substring in str(error.value)

    @pytest.mark.parametrize(
        "text",
        [
            'sources.door = "rtsp://me:hunter2@door"',
            'sources.door.input = ["rtsp://me:it\'s hunter2@door"]',
            'sources."rtsp://me:hunter2@door".input = "mic"',
        ],
    )
    def test_error_omits_url_password(self, load_text, text):
        with pytest.raises(SettingsError, match="rtsp://") as error:
            load_text(text)
        assert "hunter2" not in str(error.value)


class TestReload:
    @pytest.mark.parametrize("new_text", ["", "[sources]", "daemon.audio = true"])
    @pytest.mark.parametrize("old_text", ["sources.a.input = 'a.wav'", "sources.mic.input = 'mic'"])
    def test_never_opens_default_microphone(self, load_text, old_text, new_text):
        running_config = load_text(old_text)
        for _ in range(2):
            running_config = load_text(new_text).resolve_reload(running_config)
            assert running_config.streams == {}

    def test_keeps_open_default_microphone(self, load_text):
        running_config = load_text("")
        assert list(load_text("preset = 'paper'").resolve_reload(running_config).streams) == ["mic"]


class TestSourceNames:
    def test_default_name_is_derived_from_input(self):
        specs = ["mic", "mic:USB", "x/talk.wav", "-", "a\x1b.wav"]
        expected = ["mic", "mic-2", "talk", "stdin", "a\\x1b"]
        assert list(load_config(sources=specs).streams) == expected

    @pytest.mark.parametrize(
        "source_input",
        ["mic:A=B", "rtsp://me:hunter2@door/live?a=" + "b" * 5000],
        ids=["mic", "url"],
    )
    def test_explicit_name_ends_at_first_equals_sign(self, source_input):
        config = load_config(sources=[f"desk={source_input}"])
        assert list(config.streams) == ["desk"]
        assert config.streams["desk"].source.input == source_input
        assert "hunter2" not in repr(config)

    @pytest.mark.parametrize(
        ("url", "expected_name"),
        [
            ("rtsp://me:hunter2@door.local:554/live?key=hunter2", "door.local"),
            ("http://[::1]:8000/a.mp3?x=hunter2", "[::1]"),
            ("rtsp://me:hunter2/x@door.local/live", "rtsp"),
            ("http://radio/a?mail=me@hunter2", "http"),
        ],
        ids=["host", "ipv6", "slash-in-password", "at-sign-in-query"],
    )
    def test_url_name_omits_secrets(self, url, expected_name):
        config = load_config(sources=[url])
        assert list(config.streams) == [expected_name]
        assert config.streams[expected_name].source.input == url
        assert "hunter2" not in repr(config)
