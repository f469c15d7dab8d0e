"""examples/spectrogram.c reads WAV files as programs save them. peers/test_fourier.py checks its features."""

import struct

import numpy as np
import pytest
from sounds import chunk, features_of, pcm, run_spectrogram, wav, wav_format

# Every encoding holds these exactly.
STEPS = np.random.default_rng(0).integers(-100, 100, 4001)
SAMPLES = pcm(STEPS * 256, 2)
MONO = wav_format()
LIST = chunk(b"LIST", b"INFO" + chunk(b"INAM", b"odd"))


def extensible(encoding, bits):
    guid = struct.pack("<H", encoding) + bytes.fromhex("000000001000800000aa00389b71")
    return wav_format(0xFFFE, bits=bits, more=struct.pack("<HHI", 22, bits, 4) + guid)


def streamed(size):
    return b"RIFF" + struct.pack("<I", size) + b"WAVE" + MONO + b"data" + struct.pack("<I", size) + SAMPLES


def rf64():
    sizes = chunk(b"ds64", struct.pack("<QQQI", 0, len(SAMPLES), len(STEPS), 0))
    return b"RF64\xff\xff\xff\xffWAVE" + sizes + MONO + b"data\xff\xff\xff\xff" + SAMPLES + LIST


def holding(form, samples):
    return wav(form, chunk(b"data", bytes(samples)))


SAME = {
    "8 bits": holding(wav_format(bits=8), pcm(STEPS + 128, 1)),
    "24 bits": holding(wav_format(bits=24), pcm(STEPS << 16, 3)),
    "32 bits": holding(wav_format(bits=32), pcm(STEPS << 24, 4)),
    "float32": holding(wav_format(3, bits=32, more=b"\0\0"), (STEPS / 128).astype("<f4")),
    "float64": holding(wav_format(3, bits=64), (STEPS / 128).astype("<f8")),
    "extensible integers": holding(extensible(1, 24), pcm(STEPS << 16, 3)),
    "extensible floats": holding(extensible(3, 32), (STEPS / 128).astype("<f4")),
    "stereo": holding(wav_format(channels=2), pcm(np.stack([STEPS + 9, STEPS - 9], 1) * 256, 2)),
    "other chunks": wav(chunk(b"JUNK", b"abc"), MONO, LIST, chunk(b"data", SAMPLES), LIST),
    "no pad byte": wav(MONO, chunk(b"note", b"abc")[:-1], chunk(b"data", SAMPLES)),
    "no pad byte before another chunk": wav(MONO, chunk(b"note", b"abc")[:-1], LIST, chunk(b"data", SAMPLES)),
    "spaces as pad bytes": wav(*[chunk(b"note", b"abc")[:-1] + b" ", MONO] * 2, chunk(b"data", SAMPLES)),
    "BW64": b"BW64" + rf64()[4:],
    "format last": wav(chunk(b"data", SAMPLES), MONO),
    "streamed": streamed(0xFFFFFFFF),
    "streamed with zeros": streamed(0),
    "cut within a sample": streamed(0x7FFFFFFF) + b"\x55",
    "RF64": rf64(),
}

REFUSED = {
    "is empty": b"",
    "not a WAV file": b"Some text, which is long enough for a header",
    "RIFF and WAVE. Convert it first": b"\xff\xf3" + bytes(40),
    "is MP4 or M4A. Convert it first": b"\0\0\0\x1cftypM4A " + bytes(40),
    "is WebM": b"\x1a\x45\xdf\xa3" + bytes(40),
    "is FLAC": b"fLaC" + bytes(40),
    "no 'fmt ' chunk": wav(chunk(b"data", SAMPLES)),
    "only 4 bytes": holding(MONO, SAMPLES)[:24],
    "no 'data' chunk": wav(MONO),
    "no samples": wav(MONO, chunk(b"data", b""), LIST),
    "compressed (format 0x7)": holding(wav_format(7, bits=8), SAMPLES),
    "samples of 16 bits": holding(wav_format(3), SAMPLES),
    "0 channels": holding(wav_format(channels=0), SAMPLES),
    "0 samples a second": holding(wav_format(rate=0), SAMPLES),
    "NaN at sample 1": holding(wav_format(3, bits=32), np.array([0, np.nan], "<f4")),
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return features_of(holding(MONO, SAMPLES), tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("name", SAME)
def test_every_form_of_a_sound_has_the_same_features(name, plain, tmp_path):
    assert (plain.shape, plain.dtype) == ((80, 3000), np.float32)
    assert np.ptp(plain) == pytest.approx(2)
    np.testing.assert_array_equal(features_of(SAME[name], tmp_path), plain)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000, 48001])
def test_resampling_keeps_low_tones_and_removes_those_that_would_alias(rate, tmp_path):
    def features(at):
        time = np.arange(at // 2) / at
        tones = [tone for tone in (220, 1234, 3600, 8700, 15000) if 2 * tone < at]
        sound = sum(np.sin(2 * np.pi * tone * time) for tone in tones if tone < 4000 or at != 16000) / 8
        return features_of(holding(wav_format(3, rate=at, bits=64), sound.astype("<f8")), tmp_path)[:, 3:47]

    np.testing.assert_allclose(features(rate), features(16000), atol=1e-3)


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_explained(cause, tmp_path):
    (tmp_path / "bad.wav").write_bytes(REFUSED[cause])
    result = run_spectrogram(tmp_path / "bad.wav", tmp_path / "out.npy")
    assert result.returncode == 1
    assert "bad.wav" in result.stderr
    assert cause in result.stderr
    assert not (tmp_path / "out.npy").exists()


def test_bad_arguments_are_explained(tmp_path):
    sound, out = tmp_path / "sound.wav", tmp_path / "out.npy"
    assert "No such file" in run_spectrogram(sound, out).stderr
    sound.write_bytes(holding(MONO, SAMPLES))
    assert "No such file" in run_spectrogram(sound, tmp_path / "absent" / "out.npy").stderr
    assert run_spectrogram(sound, out, "64").stderr.startswith("usage")
