"""Reads the resume data of release 0.2.0.

That release's fingerprint was a *method* string: the `repr` of a tuple of its version, the model's
identity, the settings and the command's options. Its journal stores only a hash of that string,
so nothing can be parsed. Instead, this module formats the string that 0.2.0 would have written for
the current fingerprint, and compares. Every literal here is therefore part of a stored format.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from streamseg.batch.resume import Checksums, Fingerprint
from streamseg.model.loading import load_model
from streamseg.settings import Settings

LEGACY_VERSION = "0.2.0"
#: The versions whose results are identical to those of 0.2.0. Any other recomputes them.
EQUIVALENT_VERSIONS = frozenset({"0.3.0"})
LEGACY_JOURNAL_PREFIX = b'{"method": '


def upgrade_output_record(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Convert a decoded record of an output directory to the fields of a `ResumeRecord`.

    A record in the current format is returned unchanged.

    Raises:
        KeyError: if a record of 0.2.0 lacks a field.
    """
    if "method" not in fields:
        return fields
    return {
        "recording": fields["recording"],
        "input_checksums": {"recording": fields["content"]},
        "fingerprint": {"method": fields["method"]},
        "result": {
            "is_complete": fields["finished"],
            "clip_count": fields["clips"],
            "replaceable_checksums": fields["replaceable"],
        },
    }


def build_legacy_export_fingerprint(settings: Settings, fingerprint: Fingerprint) -> Fingerprint:
    """Return the fingerprint that an upgraded record has if it is equivalent to `fingerprint`."""
    options = fingerprint["options"]
    reading = (
        "Reading(channel={channel!r}, rate={sample_rate!r}, encoding={encoding!r},"
        " track={track!r}, each_channel={each_channel!r})"
    ).format_map(options)
    clips = options["clips"]
    formatted_options = [
        repr(tuple(options["tiers"])),
        reading,
        repr(options["labels"]),
        repr(options["doubtful"]),
        repr((clips["directory"], clips["tier"]) if clips else None),
    ]
    return {"method": _format_method(settings, fingerprint, formatted_options)}


def read_legacy_journal_entry(fields: Mapping[str, Any]) -> tuple[str | None, Any] | None:
    """Return the key and the rows of counts in a journal line of 0.2.0, or None for any other."""
    return (fields.get("key"), fields["counts"]) if "counts" in fields else None


def format_legacy_evaluation_method(settings: Settings, fingerprint: Fingerprint) -> str | None:
    """Return the method string of `evaluate` in 0.2.0, or None if no run of it is equivalent."""
    options = fingerprint["options"]
    formatted_options = [
        repr(tuple(options["tolerances_ms"])),
        repr(options["channel"]),
        repr(options["tier_names"]),
        repr(options["track"]),
    ]
    return _format_method(settings, fingerprint, formatted_options)


def compute_legacy_journal_key(method: str, input_checksums: Checksums) -> str:
    """Return the key under which 0.2.0 stored scores, given checksums with the recording first."""
    return hashlib.sha256(repr((method, dict(input_checksums))).encode()).hexdigest()


def _format_method(
    settings: Settings, fingerprint: Fingerprint, formatted_options: list[str]
) -> str | None:
    model_identity = load_model(settings).format_2_identity
    if model_identity is None or fingerprint["version"] not in EQUIVALENT_VERSIONS:
        return None
    common_items = map(repr, (LEGACY_VERSION, model_identity, fingerprint["settings"]))
    return f"({', '.join([*common_items, *formatted_options])})"
