"""What cannot be run right is refused, with the cause."""

import subprocess
from pathlib import Path

import pytest
from program import LLAMA, MODEL, assert_refused, call, variant


def setting(**fields):
    return lambda file: file.update(fields)


FILES = [
    ("config.json", None, "has no config.json"),
    ("config.json", "{\n,", "config.json, line 2"),
    ("config.json", "[]", "not a JSON object"),
    ("config.json", setting(model_type="gpt2"), "model_type 'gpt2' is not supported"),
    ("config.json", setting(model_type="qwen2", use_sliding_window=True), "use_sliding_window is not"),
    ("config.json", setting(model_type="qwen3", layer_types=["sliding_attention"]), "layer_types other than"),
    ("config.json", setting(hidden_act="gelu"), "hidden_act 'gelu' is not supported"),
    ("config.json", setting(quantization_config={"bits": 4}), "quantization_config is not supported"),
    ("config.json", setting(rope_scaling={"type": "yarn", "factor": 2}), "'yarn' is not supported"),
    ("config.json", setting(rope_scaling={"type": "linear"}), "factor must be a number"),
    ("config.json", setting(partial_rotary_factor=0.5), "partial_rotary_factor is not supported"),
    ("config.json", setting(num_attention_heads=0), "num_attention_heads must be a whole number"),
    ("config.json", setting(hidden_size="576"), "hidden_size must be a whole number"),
    ("config.json", setting(num_key_value_heads=2), "must divide"),
    ("config.json", setting(intermediate_size=1000), "gate_proj.weight does not have the shape [1000, 576]"),
    ("config.json", setting(num_hidden_layers=31), "lack model.layers.30."),
    ("config.json", setting(num_hidden_layers=29), "more than the 29 layers"),
    ("config.json", setting(tie_word_embeddings=False), "lack lm_head.weight"),
    ("config.json", setting(attention_bias=True), "_proj.bias"),
    ("model.safetensors", None, "model.safetensors"),
    ("model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "model.safetensors"),
    ("tokenizer.json", None, "has no tokenizer.json"),
    ("tokenizer.json", setting(normalizer={"type": "NFKC"}), "'NFKC' is not supported"),
    ("tokenizer.json", setting(pre_tokenizer={"type": "Metaspace"}), "'Metaspace' is not supported"),
    (
        "tokenizer.json",
        setting(post_processor={"type": "BertProcessing"}),
        "'BertProcessing' is not supported",
    ),
    (
        "tokenizer.json",
        lambda file: file["model"].update(byte_fallback=True),
        "byte_fallback is not supported",
    ),
    ("tokenizer.json", lambda file: file["model"]["merges"].append("a zqzq"), "'zqzq', which is no token"),
    ("tokenizer.json", lambda file: file["added_tokens"][0].update(lstrip=True), "lstrip is not supported"),
    ("chat_template.jinja", "[INST] {{ messages[0].content | wordwrap }} [/INST]", "pass --raw"),
]


@pytest.mark.parametrize(("name", "change", "cause"), FILES, ids=[cause for *_, cause in FILES])
def test_files(tmp_path, name, change, cause):
    assert_refused(call(variant(tmp_path, {name: change}), "Hello"), cause)


CALLS = [
    ("", ["--raw"], "no tokens"),
    ("1" * 8193, ["--raw"], "8193 tokens, but the model's context holds 8192"),
    (b"caf\xe9", [], "not valid UTF-8"),
    (b"\xed\xa0\x80", [], "not valid UTF-8"),
    ("Hello".encode("utf-16"), [], "null character"),
    ([49152], [], "token 49152"),
    ([-1], [], "a token id must be"),
    ("Hello", ["-n", "0"], "--max-tokens must be"),
    ("Hello", ["--chunk", "2x"], "--chunk must be"),
    ("Hello", ["--temperature", "nan"], "--temperature must be"),
    ("Hello", ["--raw", "--system", "Be brief."], "--system has no place"),
]


@pytest.mark.parametrize(("prompt", "options", "cause"), CALLS, ids=[cause for *_, cause in CALLS])
def test_calls(prompt, options, cause):
    assert_refused(call(MODEL, prompt, *options), cause)


@pytest.mark.parametrize("arguments", [[], [MODEL], [MODEL, "two", "words"], ["--unknown", MODEL, "Hello"]])
def test_usage(arguments):
    done = subprocess.run([LLAMA, *arguments], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
    assert subprocess.check_output([LLAMA, "--help"]) in done.stderr


def test_output_that_cannot_be_written():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([LLAMA, MODEL, "Hello"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"cannot write the output" in done.stderr


def test_the_notice_of_the_limit_starts_a_line_even_if_it_overtakes_the_answer():
    done = call(MODEL, "Hello", "--raw", "-n", 2)
    on_a_terminal = done.stdout[:-1] + done.stderr
    assert b"stopped at --max-tokens" in on_a_terminal.splitlines()
