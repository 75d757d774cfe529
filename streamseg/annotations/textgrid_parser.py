"""Parse Praat's TextGrid text files, and map their tier names to streamseg's tiers.

Praat reads only quoted strings and free-standing numbers, and treats all other text as comments.
The long and the short format therefore reduce to the same token sequence: a header, the tier
count, and for each tier its class, name, time range, entry count and entries.
"""

import re
import reprlib
from collections.abc import Iterator, Mapping
from itertools import islice

from streamseg.annotations.intervals import Annotation, Interval, validate_entry_count
from streamseg.events import Tier

#: An interval tier's name and its intervals.
type NamedTier = tuple[str, list[Interval]]

#: The object class must appear within this many characters of the start.
MAX_HEADER_LENGTH = 200
#: A tier is recognized by the last word of its name, singular or plural, as in "Mary - phones".
TIER_KEYWORDS: dict[Tier, tuple[str, ...]] = {
    "speech": ("speech", "utterance", "turn", "vad"),
    "word": ("word", "wrd", "ort", "ort-mau", "orthographic", "mot", "wort"),
    # Syllables are computed only on request, so their tier is read only if the user names it.
    "syllable": (),
    "phone": ("phone", "phoneme", "phonetic", "phonemic", "phon", "phn", "segment", "mau"),
}

_TOKEN_PATTERN = re.compile(
    r"""
      "((?:[^"]++|"")*+)"                           # a string, in which "" is a quote
    | \[[^\]\n]{0,20}\]                             # skipped: an index, as in `item [1]`
    | ![^\n]*                                       # skipped: a comment
    | (?<![^\s=])([-+]?\.?\d[\d.,eE+-]*+)(?!\S)     # a free-standing number
    """,
    re.VERBOSE,
)
_format_tier_names = reprlib.Repr(maxlist=40, maxstring=80).repr


def parse_textgrid(text: str) -> list[NamedTier]:
    """Return the interval tiers of a TextGrid in file order. Point tiers are skipped.

    Raises:
        ValueError: `text` is not a well-formed TextGrid, or has too many entries.
    """
    if not text.strip():
        raise ValueError("the file is empty, expected a TextGrid")
    if text.startswith("ooBinaryFile"):
        raise ValueError('the TextGrid is binary, expected text; in Praat, use "Save as text file"')
    tokens = (match[match.lastindex] for match in _TOKEN_PATTERN.finditer(text) if match.lastindex)
    if "TextGrid" not in text[:MAX_HEADER_LENGTH] or _read_object_class(tokens) != "TextGrid":
        raise ValueError(
            f'the text {reprlib.repr(text)} is not a TextGrid; expected the object class "TextGrid"'
        )
    tiers = list(_read_interval_tiers(tokens))
    extra_token = next(tokens, None)
    if extra_token is not None:
        raise ValueError(
            f"unexpected value {reprlib.repr(extra_token)} after the last declared entry;"
            " correct the `size` fields"
        )
    return tiers


def select_tiers(named_tiers: list[NamedTier], tier_names: Mapping[Tier, str]) -> Annotation:
    """Map a TextGrid's tiers to streamseg's.

    Args:
        named_tiers: the result of `parse_textgrid`.
        tier_names: exact TextGrid tier names. Other tiers are recognized by `TIER_KEYWORDS`.

    Raises:
        ValueError: a tier is ambiguous, a name in `tier_names` is absent, or no tier is recognized.
    """
    annotation: Annotation = {}
    available_names = _format_tier_names([name for name, _ in named_tiers])
    for tier in TIER_KEYWORDS:
        matches = [
            intervals for name, intervals in named_tiers if _matches_tier(name, tier, tier_names)
        ]
        if len(matches) > 1:
            raise ValueError(
                f"{len(matches)} tiers of {available_names} match the {tier} tier, expected 1;"
                f" set --{tier}-tier"
            )
        if matches:
            annotation[tier] = matches[0]
        elif tier in tier_names:
            raise ValueError(
                f"no tier is named {_format_tier_names(tier_names[tier])};"
                f" set --{tier}-tier to one of {available_names}"
            )
    if not annotation:
        raise ValueError(
            f"no tier name in {available_names} is recognized; set --phone-tier or --word-tier"
        )
    return annotation


def _matches_tier(name: str, tier: Tier, tier_names: Mapping[Tier, str]) -> bool:
    if tier in tier_names:
        return name.strip() == tier_names[tier]
    words = name.lower().replace("_", " ").split()
    return bool(words) and words[-1].removesuffix("s") in TIER_KEYWORDS[tier]


def _read_object_class(tokens: Iterator[str]) -> str:
    _file_type, object_class, _start, _end = _read_tokens(tokens, 4)
    return object_class


def _read_interval_tiers(tokens: Iterator[str]) -> Iterator[NamedTier]:
    (tier_count,) = _read_tokens(tokens, 1)
    entry_count = 0
    for _ in range(int(tier_count)):
        tier_class, name, _start, _end, size_token = _read_tokens(tokens, 5)
        size = int(size_token)
        entry_count += 1 + abs(size)
        validate_entry_count(entry_count)
        if tier_class == "IntervalTier":
            yield _unescape_quotes(name), [_read_interval(tokens) for _ in range(size)]
        elif size > 0:
            # Skip each point's time and mark.
            _read_tokens(tokens, 2 * size)


def _read_interval(tokens: Iterator[str]) -> Interval:
    start, end, label = _read_tokens(tokens, 3)
    return Interval(float(start), float(end), _unescape_quotes(label))


def _read_tokens(tokens: Iterator[str], count: int) -> list[str]:
    values = list(islice(tokens, count))
    if len(values) < count:
        raise ValueError(f"the file is truncated: expected {count} more values, got {len(values)}")
    return values


def _unescape_quotes(token: str) -> str:
    return token.replace('""', '"')
