"""Conversions between floats, integer PCM and encoded bytes, against libsndfile."""

import io
import typing

import numpy as np
import pytest
import soundfile

from streamseg.errors import AudioError
from streamseg.pcm import (
    PcmDecoder,
    convert_to_float32,
    convert_to_int16,
    decode_samples,
    encode_samples,
    validate_sample_rate,
)
from streamseg.sample_formats import Encoding
from tests.sources.recordings import RAW_SUBTYPES, SAMPLE_RATE

ENCODINGS = typing.get_args(Encoding)
ALL_INT16 = np.arange(-32768, 32768, dtype=np.int16)


def encode_with_libsndfile(samples, encoding):
    file = io.BytesIO()
    soundfile.write(file, samples, SAMPLE_RATE, RAW_SUBTYPES[encoding], "LITTLE", "RAW")
    return file.getvalue()


def decode_with_libsndfile(content, encoding):
    raw_format = {"format": "RAW", "subtype": RAW_SUBTYPES[encoding], "endian": "LITTLE"}
    file = io.BytesIO(content)
    return soundfile.read(file, dtype="float32", samplerate=8000, channels=1, **raw_format)[0]


def test_int16_round_trips_through_float32():
    assert np.array_equal(convert_to_int16(convert_to_float32(ALL_INT16)), ALL_INT16)


def test_int32_has_full_scale_at_one():
    assert convert_to_float32(np.array([-(2**31), 2**30], np.int32)).tolist() == [-1, 0.5]


def test_quantization_clips_and_replaces_nan():
    samples = np.array([2, -2, np.inf, np.nan], np.float32)
    assert convert_to_int16(samples).tolist() == [32767, -32768, 32767, 0]


@pytest.mark.parametrize("encoding", ["s16le", "mulaw", "alaw"])
def test_encoding_matches_libsndfile(encoding):
    assert encode_samples(ALL_INT16, encoding) == encode_with_libsndfile(ALL_INT16, encoding)


def test_int32_is_rounded_only_once():
    # Just over half an LSB, which float32 would round to a tie, and the tie to 16384.
    samples = np.array([(16384 << 16) + (1 << 15) + 1], np.int32)
    assert encode_samples(samples, "s16le") == (16385).to_bytes(2, "little")


def test_uint8_passes_through_as_g711():
    assert encode_samples(np.array([0, 127, 255], np.uint8), "alaw") == b"\0\x7f\xff"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_decoding_matches_libsndfile(encoding):
    content = encode_with_libsndfile(convert_to_float32(ALL_INT16), encoding)
    expected = decode_with_libsndfile(content, encoding)
    assert np.array_equal(decode_samples(content, encoding), expected)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_decoder_accepts_bytes_split_inside_a_sample(demo_samples, encoding):
    content = encode_with_libsndfile(demo_samples, encoding)[:600]
    decoder = PcmDecoder.from_encoding(encoding)
    blocks = [decoder.feed(content[start : start + 3]) for start in range(0, len(content), 3)]
    assert np.array_equal(np.concatenate(blocks)[:, 0], decode_with_libsndfile(content, encoding))


def test_unknown_encoding_is_rejected():
    with pytest.raises(AudioError, match="encoding 'ulaw'"):
        PcmDecoder.from_encoding("ulaw")


@pytest.mark.parametrize("sample_rate", [3999, 768_001, 8000.5])
def test_unsupported_sample_rate_is_rejected(sample_rate):
    with pytest.raises(AudioError, match=f"sample rate.*{sample_rate}"):
        validate_sample_rate(sample_rate)
