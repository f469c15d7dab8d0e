"""The logits and the tokens, against Transformers in float32."""

import json

import numpy as np
import pytest
import torch
from program import LLAMA, MODEL, assert_same_bits, call, generate, ids, peak_memory, text
from small import FEATURES, LLAMA3_ROPE, PROMPT, TOLERANCE, reference_logits, small_model
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

QUESTION = "Explain in a few sentences why the sky is blue, and why sunsets are red."


def greedy(model, tokens, count):
    with torch.inference_mode():
        return model.generate(torch.tensor([tokens]), do_sample=False, max_new_tokens=count)[0].tolist()


@pytest.fixture(scope="module")
def model():
    return LlamaForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


@pytest.fixture(scope="module")
def tokenizer():
    return PreTrainedTokenizerFast.from_pretrained(MODEL)


def chat(tokenizer, question):
    messages = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]


@pytest.fixture(scope="module")
def answer(tokenizer):
    prompt = chat(tokenizer, QUESTION)
    return prompt, *generate(MODEL, prompt, 32)


def test_logits_agree(model, answer):
    prompt, new, logits = answer
    np.testing.assert_allclose(logits, reference_logits(model, prompt + new[:-1]), rtol=0, atol=TOLERANCE)


def test_32_greedy_tokens_agree(model, tokenizer, answer):
    prompt, new, _ = answer
    assert len(new) == 32
    assert prompt + new == greedy(model, prompt, 32)
    assert text(MODEL, QUESTION, "-n", 32) == tokenizer.decode(new)


@pytest.mark.parametrize("options", [(), ("--chunk", 7), ("--threads", 1), ("--threads", 3)], ids=str)
def test_cached_decoding_has_the_bits_of_prefill(answer, options):
    prompt, new, logits = answer
    assert_same_bits(generate(MODEL, prompt + new[:-1], 1, *options)[1], logits)


def test_a_prompt_of_several_chunks(model, tokenizer):
    sentences = (f"Lighthouse {i} stands {i * i % 97} metres above the sea." for i in range(45))
    prompt = tokenizer.encode(" ".join(sentences))
    assert len(prompt) > 2 * 256
    new, logits = generate(MODEL, prompt, 8)
    assert np.abs(logits - reference_logits(model, prompt + new[:-1])).max() <= TOLERANCE
    assert_same_bits(generate(MODEL, prompt + new[:-1], 1, "--chunk", 1000)[1], logits)
    assert ids(MODEL, prompt, "-n", 8, "--ignore-eos") == new


def test_it_stops_at_the_end_token(model, tokenizer):
    question = "What is the capital of France?"
    prompt = chat(tokenizer, question)
    *expected, end = greedy(model, prompt, 100)[len(prompt) :]
    assert end == tokenizer.eos_token_id
    assert text(MODEL, question) == tokenizer.decode(expected)
    assert ids(MODEL, prompt, "-n", len(expected) + 2, "--ignore-eos")[:-1] == [*expected, end]


def test_peak_memory():
    # So long that the activations of the whole prompt, or its logits, would not fit.
    count = 4096
    prompt = "the" + " the" * (count - 1)
    peak, report = peak_memory(LLAMA, "--raw", "-n", 1, MODEL, prompt)
    assert f"prefill: {count} tokens" in report
    config = LlamaConfig.from_pretrained(MODEL)
    cache = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim * count * 4
    weights = (MODEL / "model.safetensors").stat().st_size
    assert 0 < peak - weights - cache <= 100e6


# ---- What SmolLM2 does not have, on small models with random weights


def assert_agrees(folder, model):
    new, logits = generate(folder, PROMPT, 9)
    np.testing.assert_allclose(logits, reference_logits(model, PROMPT + new[:-1]), rtol=0, atol=TOLERANCE)
    assert_same_bits(generate(folder, PROMPT + new[:-1], 1)[1], logits)


@pytest.mark.parametrize("feature", FEATURES)
def test_features(tmp_path, feature):
    assert_agrees(tmp_path, small_model(tmp_path, **FEATURES[feature]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_narrow_weights(tmp_path, dtype):
    assert_agrees(tmp_path, small_model(tmp_path, dtype, attention_bias=True, mlp_bias=True))


def test_shards(tmp_path):
    model = small_model(tmp_path, shard_size="40KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_agrees(tmp_path, model)


def test_rope_scaling_as_transformers_4_writes_it(tmp_path):
    model = small_model(tmp_path, rope_parameters=LLAMA3_ROPE)
    config = json.loads((tmp_path / "config.json").read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_agrees(tmp_path, model)


def test_any_of_several_end_tokens(tmp_path):
    small_model(tmp_path)
    new = generate(tmp_path, PROMPT, 9)[0]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [500, new[-1]]}))
    assert ids(tmp_path, PROMPT) == new[: new.index(new[-1])]


def test_it_stops_when_the_context_is_full(tmp_path):
    small_model(tmp_path)
    done = call(tmp_path, [1] * 126, "--ignore-eos")
    assert (done.returncode, len(done.stdout.split())) == (0, 3)
    assert b"end of the model's context" in done.stderr


def test_peak_memory_in_a_long_context(tmp_path):
    count, width = 24_000, 64
    one = dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 1)
    small_model(tmp_path, head_dim=width, max_position_embeddings=count, **one)
    peak = peak_memory(LLAMA, "--ids", "--threads", 2, tmp_path, "1 " * count)[0]
    assert peak - 2 * count * width * 4 <= 100e6


def test_weights_with_nan_are_reported(tmp_path):
    model = small_model(tmp_path / "sound")
    model.lm_head.weight.data[50, 0] = torch.nan
    model.save_pretrained(tmp_path)
    done = call(tmp_path, PROMPT)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"not finite" in done.stderr


def test_sampling_follows_the_softmax_of_the_top_k(tmp_path):
    small_model(tmp_path, max_position_embeddings=4000)
    temperature, k, count = 0.5, 5, 4000
    new, logits = generate(tmp_path, [1], count, "--temperature", temperature, "--top-k", k)
    best, places = torch.from_numpy(logits).topk(k)
    drawn = (places == torch.tensor(new)[:, None]).sum(0)
    assert drawn.sum() == count
    chances = (best / temperature).softmax(-1)
    assert ((drawn - chances.sum(0)).abs() < 4 * (chances * (1 - chances)).sum(0).sqrt()).all()

    options = ("-n", 30, "--ignore-eos", "--temperature", temperature, "--top-k", k)
    assert ids(tmp_path, [1], *options) == new[:30]
    assert ids(tmp_path, [1], *options, "--seed", 1) != new[:30]
