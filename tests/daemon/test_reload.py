"""Reloading the configuration on SIGHUP."""

import json
import os
import shutil
import signal
from types import SimpleNamespace

import pytest

from streamseg import preset_settings, segment
from streamseg.model.loading import get_model_directory
from tests.daemon.notify_socket import NotifySocket
from tests.support.processes import (
    collect_until,
    collect_until_type,
    get_boundary_keys,
    run_streamseg,
    wait_until,
)

RELOAD_FAILURE_LOG = "keeping the previous settings"


def reload_config(daemon, config_path, config_text):
    config_path.write_text(config_text)
    daemon.process.send_signal(signal.SIGHUP)


def get_reload_failures(daemon):
    return [line for line in daemon.log.splitlines() if RELOAD_FAILURE_LOG in line]


@pytest.fixture(scope="class")
def settings_reloads(start_class_daemon, class_socket_directory, repeated_demo_path):
    """Observations of two invalid reloads, then one that changes the preset and adds a source."""
    observed = SimpleNamespace()
    config_path = class_socket_directory / "config.toml"
    source_a = f"sources.a.input = '{repeated_demo_path}'\n"
    source_b = f"sources.b.input = '{repeated_demo_path}'\n"
    config_path.write_text(source_a)
    with NotifySocket(class_socket_directory) as notify_socket:
        environment = {**os.environ, **notify_socket.environment}
        daemon = start_class_daemon("--config", config_path, env=environment)
        notify_socket.wait_for_notification("READY=1")
        with daemon.subscribe() as subscriber:
            observed.initial_status = collect_until_type(subscriber, "heartbeat")[-1]
            reload_config(daemon, config_path, "word.treshold = 0.5")
            observed.notifications = notify_socket.wait_for_notification("READY=1")
            reload_config(daemon, config_path, "sources.a.input = 'typo.wav'")
            wait_until(lambda: len(get_reload_failures(daemon)) == 2)
            observed.failures = get_reload_failures(daemon)
            reload_config(daemon, config_path, "preset = 'paper'\n" + source_a + source_b)
            observed.reloaded_status = collect_until(
                subscriber,
                lambda event: event.stream == "a" and getattr(event, "preset", "") == "paper",
            )[-1]
            collect_until(subscriber, lambda _: "b" in subscriber.statuses)
            observed.added_status = subscriber.statuses["b"]
    return observed


class TestSettingsReload:
    def test_unknown_key_is_rejected(self, settings_reloads):
        assert "word.treshold" in settings_reloads.failures[0]

    def test_missing_input_is_rejected(self, settings_reloads, class_socket_directory):
        expected = f"{RELOAD_FAILURE_LOG}: {class_socket_directory / 'typo.wav'}"
        assert expected in settings_reloads.failures[1]

    def test_failed_reload_notifies_reloading_before_ready(self, settings_reloads):
        assert "RELOADING=1" in settings_reloads.notifications

    def test_source_keeps_its_run_and_loses_no_samples(self, settings_reloads):
        assert settings_reloads.reloaded_status.run == settings_reloads.initial_status.run
        assert settings_reloads.reloaded_status.lost_samples == 0

    def test_new_preset_loads_its_model(self, settings_reloads):
        assert settings_reloads.reloaded_status.model.startswith("paper")

    def test_new_source_is_opened_with_new_preset(self, settings_reloads):
        assert settings_reloads.added_status.preset == "paper"


@pytest.fixture(scope="class")
def source_reloads(start_class_daemon, class_socket_directory, repeated_demo_path):
    """Observations of reloads that replace the model, remove the only source, and restore it."""
    observed = SimpleNamespace()
    model_directory = class_socket_directory / "model"
    shutil.copytree(get_model_directory(preset_settings()), model_directory)
    manifest_path = model_directory / "manifest.json"
    config_path = class_socket_directory / "config.toml"
    text_without_source = "model = 'model'\ndaemon.audio = true\n"
    text_with_source = text_without_source + f"sources.a.input = '{repeated_demo_path}'"
    config_path.write_text(text_with_source)
    daemon = start_class_daemon("--config", config_path).wait_for_log("receiving audio")
    with daemon.subscribe() as subscriber:
        observed.initial_status = collect_until_type(subscriber, "heartbeat")[-1]
        manifest = json.loads(manifest_path.read_text())
        manifest_path.write_text(json.dumps(manifest | {"name": "retrained"}))
        daemon.process.send_signal(signal.SIGHUP)
        observed.retrained_status = collect_until(
            subscriber, lambda event: getattr(event, "model", "").startswith("retrained")
        )[-1]
        # The second reload must not open the default microphone either.
        for _ in range(2):
            reload_config(daemon, config_path, text_without_source)
            collect_until_type(subscriber, "idle")
        observed.idle_result = run_streamseg("status", "--connect", daemon.endpoint)
        reload_config(daemon, config_path, text_with_source)
        collect_until_type(subscriber, "start")
        observed.stream_names = list(subscriber.statuses)
    return observed


class TestSourceReload:
    def test_changed_model_is_loaded_within_the_same_run(self, source_reloads):
        assert source_reloads.retrained_status.run == source_reloads.initial_status.run

    def test_daemon_without_sources_is_idle_and_healthy(self, source_reloads):
        assert source_reloads.idle_result.stdout.startswith("idle")
        assert source_reloads.idle_result.returncode == 0

    def test_only_the_configured_source_is_ever_opened(self, source_reloads):
        assert source_reloads.stream_names == ["a"]


def test_reload_reopens_failed_source_for_existing_subscriber(
    start_daemon, socket_directory, sentence_path
):
    late_path = socket_directory / "late.wav"
    daemon = start_daemon("--source", late_path, "--source", sentence_path, "--wait-for-subscriber")
    with daemon.subscribe() as subscriber:
        collect_until(subscriber, lambda event: event.stream == "late" and event.state == "failed")
        collect_until_type(subscriber, "boundary")
        shutil.copy(sentence_path, late_path)
        daemon.process.send_signal(signal.SIGHUP)
        keys = get_boundary_keys(subscriber, "late")
    assert keys == get_boundary_keys(segment(sentence_path).boundaries)
