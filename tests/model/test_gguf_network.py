"""examples/llama.c on GGUF files from llama.cpp's converter and quantiser."""

import json
import re
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
from gguf_models import SMALL, llama_cpp_logits, perplexity_of, rewrite, smol
from program import LLAMA, MODEL, assert_refused, assert_same_bits, call, generate, ids, peak_memory, text
from small import PROMPT, TOLERANCE, reference_logits
from transformers import PreTrainedTokenizerFast

EXACT = ("--exact", "--cache", "float32")


def logits_of(file, *options):
    return generate(file, PROMPT, 1, *options)[1]


def assert_agrees(file, model):
    new, logits = generate(file, PROMPT, 5, *EXACT)
    np.testing.assert_allclose(logits, reference_logits(model, PROMPT + new[:-1]), rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("name", SMALL)
def test_float32_files_give_the_logits_of_their_folders(small, name):
    assert_agrees(small.file(name), small.models[name])


FORMATS = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K_S", "Q4_K_S", "Q5_K_S"]
FORMATS += ["Q6_K", "IQ4_NL", "MXFP4_MOE"]
FILES = [("llama", kind) for kind in FORMATS] + [(name, "Q4_K_M") for name in SMALL]


@pytest.mark.parametrize(("name", "kind"), FILES)
def test_formats(small, name, kind):
    file, model = small.file(name, kind), small.dequantised(name, kind)
    found = {tensor.tensor_type.name for tensor in gguf.GGUFReader(file).tensors}
    assert found >= ({"Q4_K", "Q6_K"} if kind == "Q4_K_M" else {re.sub("_S$|_MOE$", "", kind)})
    assert_agrees(file, model)

    # By default the activations and the cache are rounded, as llama.cpp's are.
    new, logits = generate(file, PROMPT, 5)
    tokens = PROMPT + new[:-1]
    expected = reference_logits(model, tokens)
    with llama_cpp_logits(file, len(tokens)) as peer:
        assert np.linalg.norm(logits - expected) < 1.5 * np.linalg.norm(peer(tokens) - expected)
    for options in ("--threads", 1), ("--chunk", 7, "--threads", 3):
        assert_same_bits(generate(file, tokens, 1, *options)[1], logits)


def test_a_split_file(small):
    assert_same_bits(logits_of(small.folder / "split-00001-of-00003.gguf"), logits_of(small.file("qwen3")))


@pytest.mark.parametrize("kind", ["F32", "Q4_0"])
def test_fused_projections(small, kind):
    file = small.file("fused", kind)
    assert "blk.0.attn_qkv.bias" in {tensor.name for tensor in gguf.GGUFReader(file).tensors}
    assert_same_bits(logits_of(file), logits_of(small.file("qwen2", kind)))


def test_decoding_into_a_new_span_of_a_long_context(small, tmp_path):
    file = rewrite(small.file("qwen3"), tmp_path / "model.gguf", {"qwen3.context_length": 2**20})
    prompt = (PROMPT * 4)[:250]
    new, logits = generate(file, prompt, 12, *EXACT)
    tokens, model = prompt + new[:-1], small.models["qwen3"]
    np.testing.assert_allclose(logits, reference_logits(model, tokens), rtol=0, atol=TOLERANCE)
    assert_same_bits(generate(file, tokens, 1, "--chunk", 100, *EXACT)[1], logits)

    # The second window goes back to a short span, over what the first has left in the cache.
    tokens = PROMPT * 8
    expected = perplexity_of(lambda part, first: reference_logits(model, part)[first:], tokens, 271)
    assert float(text(file, tokens, "--perplexity", 271, *EXACT)) == pytest.approx(expected, rel=TOLERANCE)


def test_the_type_of_the_cache(small):
    file, folder = small.file("qwen3"), small.folder / "qwen3"
    narrow, wide = logits_of(file), logits_of(folder)
    assert_same_bits(logits_of(folder, "--cache", "float16"), narrow)
    assert_same_bits(logits_of(file, "--cache", "float32"), wide)
    assert 0 < np.abs(narrow - wide).max() < 0.05


@pytest.mark.parametrize("kind", ["eos", "eot", "eom", "text"])
def test_end_tokens(small, tmp_path, kind):
    new = generate(small.file("llama"), PROMPT, 9)[0]
    metadata = {f"tokenizer.ggml.{kind}_token_id": new[-1]}
    if kind == "text":
        metadata = {"tokenizer.ggml.tokens": ["<|eot_id|>" if i == new[-1] else str(i) for i in range(101)]}
    file = rewrite(small.file("llama"), tmp_path / "model.gguf", metadata)
    assert ids(file, PROMPT) == new[: new.index(new[-1])]


# ---- Perplexity


@pytest.mark.parametrize(("window", "chunk"), [(3, 256), (20, 256), (33, 5), (70, 256)])
def test_perplexity_scores_the_second_half_of_each_window(small, window, chunk):
    model = small.models["qwen2"]
    expected = perplexity_of(lambda tokens, first: reference_logits(model, tokens)[first:], PROMPT, window)
    found = text(small.file("qwen2"), PROMPT, "--perplexity", window, "--chunk", chunk, *EXACT)
    assert float(found) == pytest.approx(expected, rel=TOLERANCE)


def test_each_window_begins_with_the_start_token(tmp_path):
    file = rewrite(smol("Q4_0"), tmp_path / "model.gguf", {"tokenizer.ggml.add_bos_token": True})
    prose = "The ferry leaves at noon, and comes back when the tide has turned again."
    tokens = ids(file, prose, "--raw", "--tokenize")
    assert tokens[0] == 1 != tokens[8]
    tokens[8] = 1
    assert text(file, prose, "--perplexity", 8) == text(file, tokens[:16], "--perplexity", 8)
    file.unlink()


@pytest.mark.parametrize("kind", ["BF16", "Q8_0", "Q4_0", "Q4_K_M"])
def test_perplexity_is_within_a_hundredth_of_llama_cpps(kind):
    # Rounding to 8 bits moves one window's figure by about 0.6% in either program, so it takes many windows.
    window, count = 256, 4 if kind == "BF16" else 16
    prose = " ".join(topics["types"].split())
    tokens = PreTrainedTokenizerFast.from_pretrained(MODEL).encode(prose)[: count * window]
    assert len(tokens) == count * window
    with llama_cpp_logits(smol(kind), window) as peer:
        expected = perplexity_of(peer, tokens, window)
    found = float(text(smol(kind), tokens, "--perplexity", window))
    print(f"{kind}: {found}, and {expected:.4f} in llama.cpp")
    assert found == pytest.approx(expected, rel=0.01)


# ---- SmolLM2


@pytest.mark.parametrize("kind", ["BF16", "Q4_K_M"])
def test_chunks_and_threads_change_no_bit(kind):
    prompt = list(range(1000, 1040))
    new, logits = generate(smol(kind), prompt, 4, "--threads", 1)
    assert_same_bits(generate(smol(kind), prompt + new[:-1], 1, "--chunk", 17, "--threads", 3)[1], logits)


def test_it_answers_as_the_folder_does():
    question = "What is the capital of France?"
    assert text(smol("BF16"), question, *EXACT) == text(MODEL, question)
    done = call(smol("Q4_0"), question)
    assert b"Paris" in done.stdout
    assert re.findall(rb"^(\w+): ", done.stderr, re.MULTILINE) == [b"load", b"prefill", b"decode"]


def cache_bytes(positions):
    config = json.loads((MODEL / "config.json").read_text())
    width = config["hidden_size"] // config["num_attention_heads"]
    return 2 * config["num_hidden_layers"] * config["num_key_value_heads"] * width * positions * 2


def test_peak_memory():
    file, count = smol("Q4_K_M"), 4096
    peak, report = peak_memory(LLAMA, "--raw", "-n", 150, "--ignore-eos", file, "the" + " the" * (count - 1))
    assert f"prefill: {count} tokens" in report
    assert 0 < peak - file.stat().st_size - cache_bytes(count + 150) <= 100e6


def test_packing_a_large_output_layer_does_not_raise_the_peak(small, tmp_path):
    table = np.full((500_000, 272), 3, np.uint8), gguf.GGMLQuantizationType.Q8_0
    tensors = {"token_embd.weight": table, "output.weight": table}
    file = rewrite(small.file("llama", "Q8_0"), tmp_path / "model.gguf", tensors=tensors)
    peak, size = peak_memory(LLAMA, "--ids", "-n", 1, file, "1 2 3")[0], file.stat().st_size
    file.unlink()
    assert peak - size <= 100e6 < table[0].nbytes


def test_a_wide_model_reads_shorter_chunks(small, tmp_path):
    width, q4_0 = 65536, gguf.GGMLQuantizationType.Q4_0
    blocks = np.zeros(width * 144, np.uint8)
    shapes = {"gate": (width, -1), "up": (width, -1), "down": (256, -1)}
    tensors = {f"blk.{i}.ffn_{n}.weight": (blocks.reshape(shapes[n]), q4_0) for i in (0, 1) for n in shapes}
    metadata = {"qwen2.feed_forward_length": width, "qwen2.context_length": 256}
    file = rewrite(small.file("qwen2", "Q4_0"), tmp_path / "model.gguf", metadata, tensors)
    peak, size = peak_memory(LLAMA, "--ids", file, "1 " * 256)[0], file.stat().st_size
    file.unlink()
    assert peak - size <= 100e6 < 256 * 2 * width * 4


def test_the_cache_takes_memory_only_as_it_fills():
    question = "What is the capital of France?"
    short, long = (peak_memory(LLAMA, "-n", count, smol("BF16"), question)[0] for count in (50, 8000))
    assert long - short < cache_bytes(8000) / 20
    assert long - smol("BF16").stat().st_size <= 100e6


# ---- Refusals

METADATA = [
    ("general.architecture", "gemma3", "architecture 'gemma3' is not supported"),
    ("general.architecture", "a\x1b[2J", r"'a\x1b[2J' is not supported"),
    ("general.architecture", None, "general.architecture is missing"),
    ("general.type", "adapter", "is an adapter, not a model"),
    ("llama.expert_count", 8, "experts are not supported"),
    ("llama.attention.causal", False, "attention.causal must be true"),
    ("llama.block_count", 1, "more than the 1 layers of the metadata"),
    ("llama.block_count", 2**31 - 1, "lack blk.2.attn_norm.weight"),
    ("llama.context_length", None, "llama.context_length is missing"),
    ("llama.context_length", 10, "the model's context holds 10"),
    ("llama.embedding_length", "256", "embedding_length must be one whole number"),
    ("llama.feed_forward_length", 256, "ffn_gate.weight does not have the shape [256, 256]"),
    ("llama.attention.head_count", [4, 2], "head_count must be one whole number"),
    ("llama.attention.head_count_kv", 3, "must divide"),
    ("llama.attention.key_length", 63, "must be even"),
    ("llama.attention.value_length", 32, "value_length is not the key_length"),
    ("llama.attention.layer_norm_rms_epsilon", float("nan"), "epsilon must be a number"),
    ("llama.rope.dimension_count", 32, "is not the width of a head"),
    ("llama.rope.scaling.type", "yarn", "'yarn' is not supported"),
]


@pytest.mark.parametrize(("key", "value", "cause"), METADATA, ids=[cause for *_, cause in METADATA])
def test_bad_metadata(small, tmp_path, key, value, cause):
    file = rewrite(small.file("llama", "Q4_0"), tmp_path / "model.gguf", {key: value})
    assert_refused(call(file, PROMPT), cause)


IQ4_XS = np.zeros((256, 136), np.uint8), gguf.GGMLQuantizationType.IQ4_XS
IQ2_XXS = np.zeros((101, 66), np.uint8), gguf.GGMLQuantizationType.IQ2_XXS
TENSORS = [
    ("token_embd.weight", None, "has no tensor token_embd.weight"),
    ("blk.1.ffn_up.weight", None, "lack blk.1.ffn_up.weight"),
    ("blk.0.attn_q_norm.weight", np.ones(64, np.float32), "tensor blk.0.attn_q_norm.weight, for which"),
    ("rope_freqs.weight", np.ones(64, np.float32), "does not have the shape [32]"),
    ("blk.0.attn_q.weight", np.ones((256, 256), np.int8), "is int8, but weights must be"),
    ("blk.0.attn_q.weight", IQ4_XS, "attn_q.weight has the format iq4_xs, which is not supported"),
    ("token_embd.weight", IQ2_XXS, "iq2_xxs, which is not supported: use another file"),
]


@pytest.mark.parametrize(("name", "tensor", "cause"), TENSORS, ids=[cause for *_, cause in TENSORS])
def test_bad_tensors(small, tmp_path, name, tensor, cause):
    file = rewrite(small.file("llama", "Q4_0"), tmp_path / "model.gguf", tensors={name: tensor})
    assert_refused(call(file, PROMPT), cause)


def test_files_that_are_no_models(small, tmp_path):
    file = tmp_path / "model.gguf"
    assert_refused(call(file, PROMPT), "model.gguf: No such file")
    file.write_bytes(small.file("llama").read_bytes()[:-1000])
    assert_refused(call(file, PROMPT), "model.gguf")
    assert_refused(call(MODEL / "config.json", PROMPT), "not a GGUF file")
    assert_refused(call(MODEL / "model.safetensors", PROMPT), "name the folder")
    for options in [], ["--tokenize"]:
        assert_refused(call(tmp_path, PROMPT, *options), "such as model.gguf, name the file")
    (tmp_path / "adapter_config.json").touch()
    assert_refused(call(tmp_path, PROMPT), "is an adapter, not a model")


OPTIONS = [
    (["--cache", "int8"], "--cache must be float16 or float32"),
    (["--logits", MODEL / "absent/logits.npy"], "logits.npy: No such file"),
    (["--perplexity", 2], "--perplexity must be"),
    (["--perplexity", 71], "70 tokens, which is less than one window"),
    (["--perplexity", 129], "context holds 128"),
    (["--perplexity", 8, "--tokenize"], "does not go with"),
]


@pytest.mark.parametrize(("options", "cause"), OPTIONS, ids=[cause for _, cause in OPTIONS])
def test_bad_options(small, options, cause):
    assert_refused(call(small.file("llama"), PROMPT, *options), cause)
