"""The manual covers every public Python name, manifest key, phone and package layer."""

import dataclasses
import inspect
import re
import tomllib
from importlib import import_module

import pytest

import streamseg
from streamseg.labels.phones import PHONES, Phone
from streamseg.model.manifest import BaselineManifest, StreamingManifest, WhisperManifest
from tests.docs.pages import find_identifiers, parse_table_rows, read_page, read_sections
from tests.support import requirements
from tests.support.paths import REPOSITORY_ROOT

API_PAGE = "reference/python-api.md"
API_SECTIONS = read_sections(API_PAGE)


def get_public_members(class_):
    """Return the names of the class's public methods, properties and dataclass fields."""
    names = set(dir(class_))
    if dataclasses.is_dataclass(class_):
        names |= {field.name for field in dataclasses.fields(class_)}
    return {name for name in names if not name.startswith("_")}


def test_every_exported_name_is_documented():
    assert set(streamseg.__all__) <= find_identifiers(read_page(API_PAGE))


@pytest.mark.parametrize(
    ("class_name", "heading"),
    [
        ("Segmentation", "Recordings"),
        ("Boundary", "Recordings"),
        ("Segmenter", "Streams"),
        ("Chunker", "Chunks"),
        ("Chunk", "Chunks"),
        ("Sender", "Sending audio"),
        ("Subscriber", "Subscribing"),
    ],
)
def test_public_members_are_documented(class_name, heading):
    members = get_public_members(getattr(streamseg, class_name))
    assert members <= find_identifiers(API_SECTIONS[heading])


@pytest.mark.parametrize(
    ("module_name", "name", "framework"),
    [
        ("streamseg", "preset_settings", None),
        ("streamseg", "segment", None),
        ("streamseg", "Segmenter", None),
        ("streamseg", "Chunker", None),
        ("streamseg", "Sender", None),
        ("streamseg", "Subscriber", None),
        ("streamseg.integrations.pipecat", "StreamsegVADAnalyzer", "pipecat"),
        ("streamseg.integrations.pipecat", "BoundaryProcessor", "pipecat"),
        ("streamseg.integrations.livekit", "VAD.load", "livekit.agents"),
    ],
)
def test_documented_signature_has_the_actual_parameters(module_name, name, framework):
    if framework:
        requirements.require_module(framework)
    function = import_module(module_name)
    for attribute in name.split("."):
        function = getattr(function, attribute)
    (parameter_list,) = re.findall(rf"`{re.escape(name)}\((.+?)\)`", read_page(API_PAGE))
    documented_parameters = re.findall(r"(?:^|, )\**(\w+)", parameter_list)
    assert documented_parameters == list(inspect.signature(function).parameters)


def test_livekit_options_have_the_documented_defaults():
    requirements.require_module("livekit.agents")
    from streamseg.integrations.livekit import DEFAULT_HYSTERESIS, Options, OptionUpdates

    expected = {name: getattr(Options(), name) for name in OptionUpdates.__annotations__}
    expected["deactivation_threshold"] = DEFAULT_HYSTERESIS
    rows = parse_table_rows(API_SECTIONS["LiveKit"])
    documented = {name.strip("`"): float(value.removesuffix(" lower")) for name, value, _ in rows}
    assert documented == expected


def test_phone_table_and_its_fields_are_documented():
    section = API_SECTIONS["Recordings"]
    assert f"`{Phone.__module__}.PHONES`" in section
    assert set(Phone._fields) <= find_identifiers(section)


def test_phonetics_guide_has_the_phone_table():
    documented_phones = {}
    for broad_class, entries in parse_table_rows(read_sections("guides/phonetics.md")["Labels"]):
        for label, ipa, mouth in re.findall(r"`(\w+)` (\S+) (\w)", entries):
            documented_phones[label] = Phone(ipa, broad_class, mouth)
    assert documented_phones == PHONES


@pytest.mark.parametrize("manifest_class", [StreamingManifest, WhisperManifest, BaselineManifest])
def test_every_manifest_key_is_documented(manifest_class):
    documented_keys = find_identifiers(read_page("reference/model-format.md"))
    assert set(manifest_class.model_fields) <= documented_keys


def test_documented_layers_match_the_import_contract():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    contracts = project["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract["type"] == "layers")
    rows = parse_table_rows(read_sections("internals/architecture.md")["Layers"])
    documented_layers = [find_identifiers(packages) for packages, _ in rows]
    assert documented_layers == [set(layer.split(" | ")) for layer in layers]
