"""The ARPAbet phone labels, and their conversion to other alphabets.

docs/guides/phonetics.md has the same table.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

from streamseg.events import Boundary

type LabelAlphabet = Literal["arpabet", "ipa", "class", "mouth", "none"]

#: The mouth shape during a pause.
RESTING_MOUTH = "X"
#: The most frequent mouth shape in speech, used for a label that is not in `PHONES`.
NEUTRAL_MOUTH = "B"


class Phone(NamedTuple):
    """A phone's label in each alphabet other than ARPAbet."""

    ipa: str
    broad_class: str
    #: A mouth shape of Rhubarb Lip Sync, from "A" to "H".
    mouth: str


PHONES = {
    "iy": Phone("i", "vowel", "B"),
    "ih": Phone("ɪ", "vowel", "B"),
    "ey": Phone("eɪ", "vowel", "C"),
    "eh": Phone("ɛ", "vowel", "C"),
    "ae": Phone("æ", "vowel", "C"),
    "aa": Phone("ɑ", "vowel", "D"),
    "ah": Phone("ʌ", "vowel", "C"),
    "ao": Phone("ɔ", "vowel", "E"),
    "ow": Phone("oʊ", "vowel", "F"),
    "uh": Phone("ʊ", "vowel", "F"),
    "uw": Phone("u", "vowel", "F"),
    "er": Phone("ɝ", "vowel", "E"),
    "ay": Phone("aɪ", "vowel", "D"),
    "aw": Phone("aʊ", "vowel", "D"),
    "oy": Phone("ɔɪ", "vowel", "E"),
    "l": Phone("l", "approximant", "H"),
    "r": Phone("ɹ", "approximant", "E"),
    "w": Phone("w", "approximant", "F"),
    "y": Phone("j", "approximant", "B"),
    "m": Phone("m", "nasal", "A"),
    "n": Phone("n", "nasal", "B"),
    "ng": Phone("ŋ", "nasal", "B"),
    "f": Phone("f", "fricative", "G"),
    "v": Phone("v", "fricative", "G"),
    "th": Phone("θ", "fricative", "B"),
    "dh": Phone("ð", "fricative", "B"),
    "s": Phone("s", "fricative", "B"),
    "z": Phone("z", "fricative", "B"),
    "sh": Phone("ʃ", "fricative", "B"),
    "zh": Phone("ʒ", "fricative", "B"),
    "hh": Phone("h", "fricative", "C"),
    "ch": Phone("tʃ", "fricative", "B"),
    "jh": Phone("dʒ", "fricative", "B"),
    "p": Phone("p", "stop", "A"),
    "b": Phone("b", "stop", "A"),
    "t": Phone("t", "stop", "B"),
    "d": Phone("d", "stop", "B"),
    "k": Phone("k", "stop", "B"),
    "g": Phone("ɡ", "stop", "B"),
    "pcl": Phone("p̚", "stop", "A"),
    "bcl": Phone("b̚", "stop", "A"),
    "tcl": Phone("t̚", "stop", "B"),
    "dcl": Phone("d̚", "stop", "B"),
    "kcl": Phone("k̚", "stop", "B"),
    "gcl": Phone("ɡ̚", "stop", "B"),
}


def convert_label[AnyBoundary: Boundary](
    boundary: AnyBoundary, alphabet: LabelAlphabet
) -> AnyBoundary:
    """Return `boundary` with its ARPAbet label converted to `alphabet`.

    "none" removes any label. Otherwise a label that is not in `PHONES`, such as one from a
    custom model, is unchanged.
    """
    if alphabet == "arpabet" or not boundary.label:
        return boundary
    if alphabet == "none":
        return replace(boundary, label="")
    phone = PHONES.get(boundary.label)
    if phone is None:
        return boundary
    labels = {"ipa": phone.ipa, "class": phone.broad_class, "mouth": phone.mouth}
    return replace(boundary, label=labels[alphabet])
