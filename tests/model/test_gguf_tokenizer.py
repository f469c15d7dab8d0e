"""The tokenizers of GGUF files against llama.cpp's."""

import ctypes
import json
import random
from contextlib import contextmanager

import llama_cpp
import pytest
from gguf import TokenType
from gguf_models import smol
from program import LLAMA, MODEL, assert_refused, call, ids, peak_memory, text
from test_tokenizer import AWKWARD, random_text
from text_parts import SAMPLES, drive, encode, output, write_vocabulary


@contextmanager
def vocabulary_of(file):
    options = llama_cpp.llama_model_default_params()
    options.vocab_only = True
    model = llama_cpp.llama_model_load_from_file(bytes(file), options)
    assert model
    yield llama_cpp.llama_model_get_vocab(model)
    llama_cpp.llama_model_free(model)


def their_ids(vocabulary, sample):
    data = sample.encode()
    room = (llama_cpp.llama_token * (3 * len(data) + 8))()
    return room[: llama_cpp.llama_tokenize(vocabulary, data, len(data), room, len(room), True, True)]


def their_text(vocabulary, tokens):
    room = ctypes.create_string_buffer(4096)
    sizes = (llama_cpp.llama_token_to_piece(vocabulary, token, room, len(room), 0, True) for token in tokens)
    return b"".join(ctypes.string_at(room, size) for size in sizes).decode(errors="replace")


SPECIAL = (
    "x<s> <unk></s>y <|eot_id|><|endoftext|>\n<|im_end|> <0x0A> "
    "\u2581 a\u2581\u2581b [PAD151646] <x>y<x> it'\u017f"
)
LONG = "a" * 3001 + " " * 1500 + "=" * 900 + "\n \n" * 300 + "Ab" * 700 + "1234567" * 200
TEXTS = ["", " ", *AWKWARD[:-1], SPECIAL, LONG, "getHTTPResponse \u00c9COLE\u00e9cole's a/b //\n/ $+<=>^~|`"]


@pytest.fixture(scope="module")
def mixed():
    """Many short texts, since llama.cpp takes quadratic time over a text's special tokens."""
    whole = random_text()
    return [whole[i : i + 500] for i in range(0, len(whole), 500)]


def assert_same_tokenizer(file, texts):
    with vocabulary_of(file) as vocabulary:
        for sample, found in zip(texts, encode(file, texts), strict=True):
            assert found == their_ids(vocabulary, sample), sample
        every = range(llama_cpp.llama_vocab_n_tokens(vocabulary))
        ends = {token for token in every if llama_cpp.llama_vocab_is_eog(vocabulary, token)}
        assert {int(word) for word in output("ends", file).split()} == ends
        is_same = text(file, list(every), "--tokenize") == their_text(vocabulary, every)
        assert is_same


@pytest.mark.parametrize("name", ["llama-spm", "llama-bpe", "qwen2", "gpt-2", "deepseek-coder"])
def test_published_vocabularies(name, mixed):
    assert_same_tokenizer(SAMPLES / f"ggml-vocab-{name}.gguf", TEXTS + mixed)


def test_a_converted_model(mixed):
    file, prompt = smol("Q8_0"), "Hello"
    assert_same_tokenizer(file, TEXTS + mixed)
    chat = ids(file, prompt, "--tokenize")
    assert chat == ids(MODEL, prompt, "--tokenize")
    answer = ids(file, chat, "-n", 24, "--ignore-eos")
    with vocabulary_of(file) as vocabulary:
        end = [llama_cpp.llama_vocab_is_eog(vocabulary, token) for token in answer].index(True)
        assert text(file, prompt) == their_text(vocabulary, answer[:end])


# ---- Altered vocabularies


@pytest.fixture(scope="module")
def byte_level():
    """The start of SmolLM2's, with merges that cross the cuts of one pre-tokenizer or another."""
    model = json.loads((MODEL / "tokenizer.json").read_bytes())["model"]
    tokens, merges = sorted(model["vocab"], key=model["vocab"].get), model["merges"][:2000]
    tokens = tokens[: model["vocab"][merges[-1].replace(" ", "")] + 500]
    characters = "1234aAbZ'/.=<+sLt\u0120\u010a\u010d"
    crossing = [f"{a} {b}" for a in characters for b in characters if a + b not in tokens]
    tokens += [*(merge.replace(" ", "") for merge in crossing), "<x>", "<x>y", "x>y<x", "[unused]"]
    types = [TokenType.CONTROL] * 17 + [TokenType.NORMAL] * (len(tokens) - 21)
    types += [TokenType.USER_DEFINED, TokenType.CONTROL, TokenType.USER_DEFINED, TokenType.UNUSED]
    keys = {"tokens": tokens, "token_type": list(map(int, types)), "merges": crossing + merges + merges[:50]}
    return keys | {"model": "gpt2", "pre": "smollm", "bos_token_id": 1, "eos_token_id": 5, "eot_token_id": 6}


PRE_TOKENIZERS = (
    "default gpt-2 phi-2 smollm starcoder refact command-r minerva-7b llama-bpe llama3 llama-v3 falcon3 "
    "smaug-bpe dbrx qwen2 deepseek-r1-qwen megrez tekken pixtral gpt-4o deepseek-coder"
)


@pytest.mark.parametrize("pre", [None, *PRE_TOKENIZERS.split()])
def test_pre_tokenizers(tmp_path, byte_level, mixed, pre):
    file = write_vocabulary(tmp_path / "v.gguf", **byte_level | {"pre": pre})
    rng = random.Random(0)
    dense = [
        "".join(rng.choices("1234aAbZ'/.=<+sLt  \n\r\u00e9\u00c9\u0301\u4e09", k=500)) for _ in range(20)
    ]
    assert_same_tokenizer(file, TEXTS + dense + mixed[::20])
    assert (b"names no pre-tokenizer" in drive("encode", file).stderr) == (pre is None)


def sentencepiece(inner_spaces=True):
    """With random pieces, many of which have the same score."""
    rng = random.Random(0)
    pieces = {"".join(rng.choices("ab\u00e9\u2581", k=rng.randint(1, 4))) for _ in range(150)} - {"b"}
    pieces = sorted(each for each in pieces if inner_spaces or "\u2581" not in each.lstrip("\u2581"))
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    types = [TokenType.UNKNOWN, TokenType.CONTROL, TokenType.CONTROL, *[TokenType.BYTE] * 256]
    types += rng.choices([TokenType.NORMAL, TokenType.UNUSED], [9, 1], k=len(pieces))
    scores = rng.choices([-1e9, -2.5, -1.0, -0.0, 0.0, 0.5, 3.0], k=len(tokens))
    return {"model": "llama", "tokens": tokens, "token_type": list(map(int, types)), "scores": scores}


@pytest.mark.parametrize("inner_spaces", [False, True])
@pytest.mark.parametrize(
    "keys", [{}, {"add_space_prefix": False, "add_bos_token": False, "add_eos_token": True}, {"scores": None}]
)
def test_sentencepiece(tmp_path, keys, inner_spaces):
    file = write_vocabulary(tmp_path / "v.gguf", **sentencepiece(inner_spaces=inner_spaces) | keys)
    rng = random.Random(1)
    parts = [*"aabb\u00e9  \u2581\n", "<unk>"]
    assert_same_tokenizer(file, TEXTS + ["".join(rng.choices(parts, k=60)) for _ in range(300)])


@pytest.mark.parametrize("start", ["", "{{ bos_token }}"])
def test_a_chat_has_one_start_token(tmp_path, start):
    template = start + "[INST] {{ messages[0].content }}{{ eos_token }}"
    file = write_vocabulary(tmp_path / "v.gguf", template, **sentencepiece())
    with vocabulary_of(file) as vocabulary:
        expected = their_ids(vocabulary, "[INST] a b</s>")
    assert expected.count(1) == 1
    assert ids(file, "a b", "--tokenize") == expected
    assert ids(file, "<s>[INST] a b</s>", "--tokenize", "--raw") == expected


@pytest.mark.parametrize("name", ["llama-spm", "qwen2"])
def test_long_words_lose_nothing(name):
    file = SAMPLES / f"ggml-vocab-{name}.gguf"
    tokens = ids(file, AWKWARD[-1], "--raw", "--tokenize")
    is_same = text(file, tokens, "--tokenize").removeprefix("<s> ") == AWKWARD[-1]
    assert is_same


def test_memory_of_a_large_vocabulary():
    assert peak_memory(LLAMA, "--tokenize", SAMPLES / "ggml-vocab-qwen2.gguf", "Hello")[0] < 50e6


TINY = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}
INCONSISTENT = [
    ({"model": None}, "tokenizer.ggml.model is missing"),
    ({"model": "t5"}, "the tokenizer 't5' is not supported"),
    ({"pre": "chameleon"}, "the pre-tokenizer 'chameleon' is not supported"),
    ({"pre": 3}, "pre must be a string"),
    ({"metaspace.prepend_scheme": "first"}, "prepend_scheme is not supported"),
    ({"tokens": None}, "tokens is missing"),
    ({"tokens": [1, 2]}, "tokens must be an array of strings"),
    ({"tokens": ["a", "b", "ab", "b"]}, "has the token 'b' twice"),
    ({"merges": None}, "merges is missing"),
    ({"merges": ["ab"]}, "merge 0 is not a pair"),
    ({"merges": ["b a"]}, "'ba', which is no token"),
    ({"token_type": [1, 1]}, "token_type must have a number for each token"),
    ({"token_type": [1.0, 1.0, 1.0]}, "token_type must be integers"),
    ({"token_type": [1, 6, 1]}, "'b' has the type of a byte"),
    ({"tokens": ["a", "b", "ab", "c" * 257], "token_type": [1, 1, 1, 3]}, "at most 256 bytes"),
    ({"model": "llama", "scores": [0.0]}, "scores must have a number for each token"),
    ({"model": "llama", "scores": [0.0, float("nan"), 0.0]}, "scores has a NaN"),
    ({"bos_token_id": 3}, "bos_token_id is past the end"),
    ({"add_bos_token": True}, "add_bos_token is on, but"),
    ({"chat_template": "a\0b"}, "chat_template has a null character"),
    ({"chat_template": 1}, "chat_template must be a string"),
]


@pytest.mark.parametrize(("keys", "cause"), INCONSISTENT, ids=[cause for _, cause in INCONSISTENT])
def test_inconsistent_metadata(tmp_path, keys, cause):
    assert_refused(call(write_vocabulary(tmp_path / "v.gguf", **TINY | keys), "ab", "--tokenize"), cause)


def test_a_vocabulary_alone_does_not_answer(tmp_path):
    assert_refused(call(write_vocabulary(tmp_path / "v.gguf", **TINY), "ab"), "only good for --tokenize")
