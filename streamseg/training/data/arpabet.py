"""Corrects and syllabifies ARPAbet phone labels from a forced aligner.

Two corrections move the aligner's boundaries towards TIMIT's convention:

- Between a vowel and a semivowel the spectrum changes too smoothly for an aligner, whose boundaries
  scatter. TIMIT's transcribers used a rule: the semivowel takes a third of the vocalic region.
- At some transitions the aligner is consistently later than those transcribers.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from streamseg.annotations.intervals import Annotation, Interval

VOWELS = frozenset("aa ae ah ao aw ay eh er ey ih iy ow oy uh uw".split())  # noqa: SIM905
SEMIVOWELS = frozenset("lrwy")
NASALS = frozenset(("m", "n", "ng"))

#: The fraction of the vocalic region that a semivowel beside one vowel takes.
SEMIVOWEL_FRACTION = 1 / 3
#: Between two vowels, the fraction of the distance from its midpoint to each vowel's far edge.
INTERVOCALIC_SEMIVOWEL_FRACTION = 0.27
#: A corrected boundary is interpolated between the aligner's time, at 0, and the rule's, at 1.
SEMIVOWEL_RULE_WEIGHT = 0.7

#: By the categories before and after a boundary, how much later than TIMIT the aligner puts it.
ALIGNER_DELAY_SECONDS = {
    ("vowel", "pause"): 0.016,
    ("semivowel", "pause"): 0.012,
    ("nasal", "pause"): 0.011,
    ("vowel", "vowel"): 0.008,
    ("vowel", "semivowel"): 0.005,
    ("nasal", "vowel"): 0.005,
}

_CATEGORY_BY_PHONE = {
    **dict.fromkeys(VOWELS, "vowel"),
    **dict.fromkeys(SEMIVOWELS, "semivowel"),
    **dict.fromkeys(NASALS, "nasal"),
}
#: The clusters that can begin an English syllable. So can any single consonant but "ng".
_ONSET_CLUSTERS = frozenset(
    "p-r p-l p-y b-r b-l b-y t-r t-w d-r d-w k-r k-l k-w k-y g-r g-l g-w g-y f-r f-l f-y v-y th-r"  # noqa: SIM905
    " sh-r m-y hh-y s-p s-t s-k s-m s-n s-l s-w s-p-r s-p-l s-t-r s-k-r s-k-w s-k-y".split()
)
#: A stop's closure is labelled as the stop with this suffix.
_CLOSURE_SUFFIX = "cl"
#: Stands in for the neighbour of the first and the last phone, and is adjacent to no phone.
_SENTINEL_PHONE = Interval(-1, -1)


def apply_semivowel_rule(labels: Annotation) -> Annotation:
    """Return `labels` with corrected boundaries between vowels and semivowels.

    An edge of any other tier moves with the phone edge that it coincides with.
    """
    phones = [_SENTINEL_PHONE, *labels["phone"], _SENTINEL_PHONE]
    rule_times: dict[float, float] = {}
    for previous, phone, following in zip(phones, phones[1:], phones[2:], strict=False):
        if phone.label not in SEMIVOWELS:
            continue
        follows_vowel = previous.label in VOWELS and previous.end == phone.start
        precedes_vowel = following.label in VOWELS and following.start == phone.end
        is_intervocalic = follows_vowel and precedes_vowel
        fraction = INTERVOCALIC_SEMIVOWEL_FRACTION if is_intervocalic else SEMIVOWEL_FRACTION
        midpoint = (phone.start + phone.end) / 2
        if follows_vowel:
            origin = midpoint if is_intervocalic else phone.end
            vowel_start = rule_times.get(previous.start, previous.start)
            rule_times[phone.start] = _interpolate_time(origin, vowel_start, fraction)
        if precedes_vowel:
            origin = midpoint if is_intervocalic else phone.start
            rule_times[phone.end] = _interpolate_time(origin, following.end, fraction)
    new_times = {
        time: _interpolate_time(time, rule_time, SEMIVOWEL_RULE_WEIGHT)
        for time, rule_time in rule_times.items()
    }
    return _move_edges(labels, new_times)


def remove_aligner_delay(labels: Annotation) -> Annotation:
    """Return `labels` with phone ends moved earlier, by at most half of the phone's duration.

    An edge of any other tier moves with the phone edge that it coincides with.
    """
    new_times = {}
    for phone, following in pairwise([*labels["phone"], _SENTINEL_PHONE]):
        category = _CATEGORY_BY_PHONE.get(phone.label, "other")
        is_adjacent = following.start == phone.end
        next_category = _CATEGORY_BY_PHONE.get(following.label, "other") if is_adjacent else "pause"
        delay_seconds = ALIGNER_DELAY_SECONDS.get((category, next_category), 0)
        new_times[phone.end] = phone.end - min(delay_seconds, (phone.end - phone.start) / 2)
    return _move_edges(labels, new_times)


def find_syllable_boundaries(labels: Annotation) -> list[float]:
    """Return the syllable boundaries inside words, in seconds, by the maximal onset principle."""
    boundaries = []
    word_starts = {round(word.start, 3) for word in labels["word"]}
    # The consonants since the word's latest vowel; None before its first vowel.
    consonants: list[Interval] | None = None
    for phone in labels["phone"]:
        if round(phone.start, 3) in word_starts:
            consonants = None
        if phone.label in VOWELS:
            if consonants is not None:
                boundaries.append(_find_onset_start(consonants, phone.start))
            consonants = []
        elif consonants is not None:
            if consonants and consonants[-1].label == phone.label + _CLOSURE_SUFFIX:
                # A closure and its release are one consonant.
                consonants[-1] = phone._replace(start=consonants[-1].start)
            else:
                consonants.append(phone)
    return boundaries


def _find_onset_start(consonants: Sequence[Interval], vowel_start: float) -> float:
    """Return the start of the longest suffix of `consonants` that is a valid English onset."""
    labels = [consonant.label.removesuffix(_CLOSURE_SUFFIX) for consonant in consonants]
    for index, consonant in enumerate(consonants):
        onset = "-".join(labels[index:])
        is_single_consonant = "-" not in onset
        if onset in _ONSET_CLUSTERS or (is_single_consonant and onset != "ng"):
            return consonant.start
    return vowel_start


def _interpolate_time(origin: float, destination: float, fraction: float) -> float:
    return origin + fraction * (destination - origin)


def _move_edges(labels: Annotation, new_times: Mapping[float, float]) -> Annotation:
    return {
        tier: [
            Interval(new_times.get(start, start), new_times.get(end, end), label)
            for start, end, label in intervals
        ]
        for tier, intervals in labels.items()
    }
