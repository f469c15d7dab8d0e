"""`tensorops quantize` against llama.cpp's own quantisation, on models with random weights."""

import contextlib
import ctypes
import os
import pty
import signal
import subprocess
import time
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import pytest

import tensorops

PROGRAM = os.environ["TENSOROPS"]
MIXES = ["q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl", "mxfp4_moe"]
MIXES += ["q6_k", "q5_k_m", "q5_k_s", "q4_k_m", "q4_k_s", "q3_k_l", "q3_k_m", "q3_k_s", "q2_k"]
VOCABULARY = 64
UP = "blk.0.ffn_up.weight"


def write_model(path, layers=2, width=256, hidden=256, key_heads=1, tied=False, experts=0, draw=None):
    random = np.random.default_rng(0)
    draw = draw or (lambda shape: random.standard_normal(shape, np.float32) / np.sqrt(shape[-1]))
    shapes = {"token_embd": (VOCABULARY, width), "output_norm": (width,)}
    shapes |= {} if tied else {"output": (VOCABULARY, width)}
    shared = width // 4 * key_heads
    layer = {
        "attn_norm": (width,),
        "ffn_norm": (width,),
        "attn_q": (width, width),
        "attn_output": (width, width),
    }
    layer |= {"attn_k": (shared, width), "attn_v": (shared, width)}
    mlp = {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    if experts:
        mlp = {f"{name}_exps": (experts, *shape) for name, shape in mlp.items()} | {
            "ffn_gate_inp": (experts, width)
        }
    shapes |= {f"blk.{i}.{name}": shape for i in range(layers) for name, shape in (layer | mlp).items()}
    arrays = {
        f"{name}.weight": np.ones(shape, np.float32) if len(shape) == 1 else draw(shape).astype(np.float16)
        for name, shape in shapes.items()
    }
    settings = {
        "vocab_size": VOCABULARY,
        "context_length": 64,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "block_count": layers,
        "attention.head_count": 4,
        "attention.head_count_kv": key_heads,
        "attention.layer_norm_rms_epsilon": 1e-5,
    } | ({"expert_count": experts, "expert_used_count": 2} if experts else {})
    metadata = {"general.architecture": "llama", "general.file_type": 1, "tokenizer.ggml.model": "none"}
    tensorops.save_gguf(path, arrays, metadata | {f"llama.{key}": value for key, value in settings.items()})
    return path


def quantize(*arguments, status=0):
    done = subprocess.run([PROGRAM, "quantize", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def ours(source, mix, *options):
    quantize(source, source.with_name("ours.gguf"), mix, *options)
    return source.with_name("ours.gguf")


def theirs(source, mix, pure=False):
    path = source.with_name("theirs.gguf")
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = gguf.LlamaFileType[f"MOSTLY_{mix.upper()}"]
    options.allow_requantize, options.pure, options.nthread = True, pure, 1
    assert llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(options)) == 0
    return path


def logits(path):
    model = llama_cpp.Llama(
        str(path), n_ctx=64, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False
    )
    with contextlib.closing(model):
        model.eval(list(range(VOCABULARY)))
        return model.scores[:VOCABULARY].copy()


def check_same_choices(path, expected_path):
    file, expected = tensorops.load_gguf(path), tensorops.load_gguf(expected_path)
    assert file.formats == expected.formats
    assert file.metadata == expected.metadata
    assert file.types == expected.types


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model.gguf")


@pytest.fixture(scope="module")
def deep_model(tmp_path_factory):
    """Its weights are zeros, which are quick to quantise."""
    return write_model(tmp_path_factory.mktemp("deep") / "model.gguf", layers=17, draw=np.zeros)


@pytest.mark.parametrize("mix", MIXES)
def test_each_layer_gets_llama_cpps_format(deep_model, mix):
    check_same_choices(ours(deep_model, mix), theirs(deep_model, mix))


@pytest.mark.parametrize("mix", ["q5_k_m", "q4_k_m", "q2_k", "iq4_nl", "mxfp4_moe"])
@pytest.mark.parametrize(
    "features",
    [
        {"width": 96, "hidden": 48, "tied": True},
        {"key_heads": 2, "tied": True},
        {"experts": 8, "hidden": 32},
        {"experts": 4, "hidden": 32},
    ],
    ids=str,
)
def test_other_models_get_llama_cpps_formats(tmp_path, features, mix):
    model = write_model(tmp_path / "model.gguf", draw=np.zeros, **features)
    check_same_choices(ours(model, mix), theirs(model, mix))


@pytest.mark.parametrize("mix", MIXES)
def test_llama_cpp_runs_the_result_as_well_as_its_own(model, mix):
    exact = logits(model)
    error, their_error = (np.linalg.norm(logits(make(model, mix)) - exact) for make in (ours, theirs))
    assert error <= 1.1 * their_error


def test_pure_gives_every_matrix_one_format(model):
    check_same_choices(ours(model, "Q4_K", "--pure"), theirs(model, "q4_k_m", pure=True))
    assert set(tensorops.load_gguf(ours(model, "mxfp4", "--pure")).formats.values()) == {"mxfp4", None}


def test_llama_cpps_file_is_saved_with_the_same_bytes(model):
    path = theirs(model, "q4_k_m")
    tensorops.save_gguf(model, tensorops.load_gguf(path))
    assert model.read_bytes() == path.read_bytes()


def test_llama_cpp_runs_parts_that_were_quantised_in_place(model):
    first = model.with_name("m-00001-of-00003.gguf")
    tensorops.save_gguf(first, tensorops.load_gguf(model))
    quantize(first, first, "q4_0")
    assert np.array_equal(logits(first), logits(ours(model, "q4_0")))


def test_requantising_decodes_first_and_keeps_what_is_right_already(model):
    quantize(model, model, "q8_0")
    before = tensorops.load_gguf(model)
    after = tensorops.load_gguf(ours(model, "mxfp4"))
    weights = gguf.dequantize(np.asarray(before[UP]), gguf.GGMLQuantizationType.Q8_0)
    assert np.array_equal(after[UP], tensorops.ops.quantize(weights, format="mxfp4"))
    assert np.array_equal(after["output.weight"], before["output.weight"])


def test_a_tensor_of_many_steps_is_whole(tmp_path):
    x = np.random.default_rng(0).standard_normal((3, 1501, 512), np.float32)
    tensorops.save_gguf(tmp_path / "m.gguf", {UP: x})
    result = tensorops.load_gguf(ours(tmp_path / "m.gguf", "q4_0"))
    assert np.array_equal(result[UP], tensorops.ops.quantize(x, format="q4_0"))


def test_a_float64_tensor_that_stays_may_pass_the_range_of_float32(tmp_path):
    tensorops.save_gguf(tmp_path / "m.gguf", {UP: np.ones((2, 32)), "bound": np.array([1e300])})
    result = tensorops.load_gguf(ours(tmp_path / "m.gguf", "q4_0"))
    assert result["bound"].tolist() == [1e300]
    assert np.array_equal(tensorops.ops.dequantize(result[UP], format="q4_0"), np.ones((2, 32)))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        (UP, np.nan, "infinite or NaN"),
        ("output_norm.weight", np.inf, "infinite or NaN"),
        (UP, 1e30, "too large for q4_0"),
    ],
)
def test_a_bad_weight_is_named_and_nothing_is_written(model, name, value, cause):
    file = tensorops.load_gguf(model)
    spoiled = np.array(file[name], np.float32)
    spoiled.flat[-1] = value
    tensorops.save_gguf(model, {**file, name: spoiled}, file.metadata)
    before = model.read_bytes()
    message = quantize(model, model, "q4_0", status=1).stderr
    assert f"tensor '{name}'" in message
    assert cause in message
    assert list(model.parent.iterdir()) == [model]
    assert model.read_bytes() == before


def test_a_format_that_the_ops_lack_is_named(tmp_path):
    path = tmp_path / "m.gguf"
    tensorops.save_gguf(path, {UP: np.zeros((2, 66), np.uint8)}, formats={UP: "iq2_xxs"})
    assert f"'{UP}' is iq2_xxs, which cannot be decoded" in quantize(path, path, "q8_0", status=1).stderr


def test_a_terminal_gets_a_bar_that_is_erased(model):
    reader, terminal = pty.openpty()
    subprocess.run([PROGRAM, "quantize", model, model, "q8_0"], stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # which is how Linux ends it
        while more := os.read(reader, 4096):
            shown += more
    os.close(reader)
    _, first, *_, last, erased, _ = shown.decode().split("\r")
    assert first.startswith("[...")
    assert "#] 100%" in last
    assert erased == " " * len(last)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_old_file(model, number):
    """A full pipe holds the program at its first line of progress, with the output begun."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, b" " * 4096)
    os.set_blocking(writer, True)
    before = model.read_bytes()
    command = [
        "env",
        "--default-signal",
        PROGRAM,
        "quantize",
        model,
        model,
        "q8_0",
    ]  # a background job ignores SIGINT
    with subprocess.Popen(command, stderr=writer) as process:
        os.close(writer)
        while process.poll() is None and not is_writing(process.pid, model):
            time.sleep(0.001)
        process.send_signal(number)
        with os.fdopen(reader, "rb") as errors:
            errors.read()
    assert process.returncode == -number
    assert list(model.parent.iterdir()) == [model]
    assert model.read_bytes() == before


def is_writing(pid, model):
    """Whether it has another file open in the model's folder."""
    with contextlib.suppress(FileNotFoundError):
        paths = [each.readlink() for each in Path(f"/proc/{pid}/fd").iterdir()]
        return any(path.parent == model.parent and path != model for path in paths)
    return False
