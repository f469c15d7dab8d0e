"""Runs the compiled text_driver.c, and makes GGUF files that have only a vocabulary."""

import os
import subprocess
from pathlib import Path

import gguf

DRIVER = os.environ["TEXT_DRIVER"]
SAMPLES = Path(os.environ["LLAMA_CPP_SOURCE"]) / "models"


def drive(mode, model, data="", *arguments):
    return subprocess.run([DRIVER, mode, model, *arguments], input=data.encode(), capture_output=True)


def output(mode, model, data="", *arguments):
    done = drive(mode, model, data, *arguments)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def refusal(mode, model, data=""):
    done = drive(mode, model, data)
    assert (done.returncode, done.stdout) == (1, b"")
    return done.stderr.decode()


def encode(model, texts):
    lines = output("encode", model, "".join(text + "\0" for text in texts)).splitlines()
    return [[int(word) for word in line.split()] for line in lines]


def write_vocabulary(file, chat_template=None, **keys):
    """The keys are those that start with `tokenizer.ggml.`. One that is None is left out."""
    writer = gguf.GGUFWriter(file, "llama")
    metadata = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    for key, value in (metadata | {"tokenizer.chat_template": chat_template}).items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if key.endswith("_id") else kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file
