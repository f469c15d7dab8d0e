"""Makes WAV files, and runs examples/spectrogram.c on them."""

import struct
import subprocess
from pathlib import Path

import numpy as np

import tensorops

PROGRAM = Path(tensorops.__file__).parents[2] / "bin" / "example_spectrogram"


def chunk(name, contents):
    return name + struct.pack("<I", len(contents)) + contents + bytes(len(contents) % 2)


def wav(*chunks):
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks))


def wav_format(encoding=1, channels=1, rate=16000, bits=16, more=b""):
    frame = channels * bits // 8
    return chunk(b"fmt ", struct.pack("<HHIIHH", encoding, channels, rate, rate * frame, frame, bits) + more)


def pcm(integers, width):
    return integers.astype("<i4").view(np.uint8).reshape(-1, 4)[:, :width].tobytes()


def run_spectrogram(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)


def features_of(file, folder, *arguments):
    (folder / "sound.wav").write_bytes(file)
    result = run_spectrogram(folder / "sound.wav", folder / "features.npy", *arguments)
    assert result.returncode == 0, result.stderr
    return np.load(folder / "features.npy")
