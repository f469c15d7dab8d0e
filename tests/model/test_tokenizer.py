"""Text to tokens and back against the `tokenizers` package, and the chat markup against Transformers."""

import json
import random
import unicodedata

import pytest
from program import MODEL, call, ids, text, variant
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

AWKWARD = [
    "Hello, world!",
    "I'm sure they'll say it's THEY'RE, 'tis ''s and don\u2019t",
    "  two before,  two between, two after  ",
    "tabs\t\tand\r\nline ends\n\n\n   indented\n \n\x0b\x0c",
    "3.14159 x2y 1,000,000  42 \u00b2\u00bd \u0663\u0664 \u2167 \u4e09",
    "na\u00efve e\u0301 \u00df \u0130 \u041c\u0438\u0440 \u65e5\u672c\u8a9e",
    "\u212b a\u0307\u0323 \u1112\u1161\u11ab <x>\u0338 the<\u0338 \u0958",
    "\u0928\u092e\u0938\u094d\u0924\u0947",
    "\U0001f469\u200d\U0001f469\u200d\U0001f467 \U0001f1eb\U0001f1f7 \u2764\ufe0f \U0010ffff",
    "a\u00a0b \u0085 c\u180e \u180ed\u2003\u2003e\u200b f\u2028\u3000\ufeffg \x1c\x1f h",
    " <|im_start|>user\n hi <|im_end|><|im_end|> <|im_end <<|endoftext|>> <|IM_END|>",
    "def f(x):\n\treturn {'a': x**2} # \\n\x01\x04\x7f",
    "a" * 100_001 + " " * 50_000 + "=" * 30_000 + "ab" * 20_000,
]


def random_text():
    """Of characters that Unicode 3.2 had, on whose classes every version of the libraries agrees."""
    rng = random.Random(0)
    old = [chr(c) for c in range(1, 0x30000) if unicodedata.ucd_3_2_0.category(chr(c)) not in ("Cn", "Cs")]
    pieces = [*" \n\t'.19aZ", "  ", "'s", "'LL", "the", "ing", "<|im_end|>", "<|", "\r\n", "<x>", "<x>y"]
    rng.shuffle(old)
    return "".join(c + "".join(rng.choices(pieces, k=rng.randrange(3))) for c in old)


def as_llama3(file):
    pattern = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    file["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, byte_level]}
    start, end = ({"SpecialToken": {"id": name, "type_id": 0}} for name in ("start", "end"))
    pieces = [start, {"Sequence": {"id": "A", "type_id": 0}}, end]
    special = {name: {"id": name, "ids": [i], "tokens": [name]} for i, name in enumerate(("end", "start"))}
    template = {"type": "TemplateProcessing", "single": pieces, "pair": pieces, "special_tokens": special}
    file["post_processor"] = {"type": "Sequence", "processors": [byte_level, template]}
    # With half the merges gone, whole words make a difference.
    merges = file["model"]["merges"]
    file["model"] |= {
        "ignore_merges": True,
        "merges": [each.split(" ") for each in merges[: len(merges) // 2]],
    }


def with_overlapping_tokens(file):
    file["pre_tokenizer"]["pretokenizers"][0]["individual_digits"] = False
    file["model"]["merges"] += file["model"]["merges"][:50]
    for i, (content, normalized) in enumerate(
        [("<x>", False), ("<x>y", False), ("the<", True), (" '", True)]
    ):
        entry = {"id": len(file["model"]["vocab"]) + i, "content": content, "normalized": normalized}
        file["added_tokens"].append(file["added_tokens"][0] | entry | {"special": False})


def with_nfc(file):
    with_overlapping_tokens(file)
    file["normalizer"] = {"type": "Sequence", "normalizers": [{"type": "NFC"}]}


@pytest.fixture(scope="module", params=[None, as_llama3, with_overlapping_tokens, with_nfc])
def folder(request, tmp_path_factory):
    if request.param is None:
        return MODEL
    return variant(tmp_path_factory.mktemp("model"), {"tokenizer.json": request.param})


def test_encoding(folder):
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for sample in ["", *AWKWARD, random_text()]:
        assert ids(folder, sample, "--raw", "--tokenize") == reference.encode(sample).ids, sample[:80]


def test_a_run_of_marks_that_is_too_long_to_normalise(tmp_path):
    done = call(variant(tmp_path, {"tokenizer.json": with_nfc}), "a" + "\u0307\u0323" * 501, "--tokenize")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"more than 1000 combining marks" in done.stderr


def test_a_start_or_end_token_in_the_text_is_not_added_again(tmp_path):
    folder = variant(tmp_path, {"tokenizer.json": as_llama3})
    start, end = "<|im_start|>", "<|endoftext|>"
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode("Hello").ids
    assert (expected[0], expected[-1]) == (1, 0)
    for sample in f"{start}Hello", f"Hello{end}", f"{start}Hello{end}":
        assert ids(folder, sample, "--raw", "--tokenize") == expected
    assert ids(folder, start * 2, "--raw", "--tokenize") == [1, 1, 0]


def test_tokens_that_only_the_configuration_has(tmp_path):
    def unlist(file):
        as_llama3(file)
        file["added_tokens"] = []

    def extend(config):
        listed = config["added_tokens_decoder"]
        listed["49152"] = listed.pop("1") | {"content": "<|new|>"}  # so only bos_token names the first
        config |= {"pad_token": "<|pad|>", "additional_special_tokens": ["<|extra|>"]}

    folder = variant(tmp_path, {"tokenizer.json": unlist, "tokenizer_config.json": extend})
    sample = "<|im_start|>a<|new|> b<|extra|><|pad|><reponame><|im_end|><|endoftext|>"
    expected = PreTrainedTokenizerFast.from_pretrained(folder).encode(sample, add_special_tokens=False)
    assert {1, 2, 4, 49152, 49153, 49154} < set(expected)
    assert ids(folder, sample, "--raw", "--tokenize") == expected
    assert text(folder, expected, "--tokenize") == sample


def test_decoding():
    reference = Tokenizer.from_file(str(MODEL / "tokenizer.json"))
    rng = random.Random(0)
    every = list(range(reference.get_vocab_size() + 2))
    # The first tokens are single bytes, most of which are a piece of a character.
    for tokens in every, rng.choices(range(260), k=100_000), reference.encode("\U0001f469").ids[:-1]:
        assert text(MODEL, tokens, "--tokenize") == reference.decode(tokens, skip_special_tokens=False)


def test_a_byte_order_mark_is_no_part_of_a_file(tmp_path):
    marked = {
        name: "\ufeff" + (MODEL / name).read_text() for name in ("config.json", "tokenizer_config.json")
    }
    folder = variant(tmp_path, marked)
    assert ids(folder, "\ufeffHello", "--tokenize") == ids(MODEL, "Hello", "--tokenize")
    assert text(folder, "\ufeff1 2", "--ids", "-n", 1) == text(MODEL, [1, 2], "-n", 1)


def test_a_byte_with_no_token_is_reported():
    assert b"left out: 1" in call(MODEL, "a\x04b", "--tokenize").stderr
    assert call(MODEL, "a\x01b", "--tokenize").stderr == b""


def without_default_system():
    template = json.loads((MODEL / "tokenizer_config.json").read_bytes())["chat_template"]
    return template[: template.index("{% if loop")] + template.split("{% endif %}", 1)[1]


@pytest.mark.parametrize("system", [None, "", "Answer in French.\n"])
@pytest.mark.parametrize(
    "changes", [{}, {"chat_template.jinja": without_default_system()}], ids=["json", "jinja"]
)
def test_chat_markup(tmp_path, changes, system):
    folder = variant(tmp_path, changes)
    prompt = "\n 100% of {{ it }}, %s "
    messages = [{"role": "system", "content": system}] * (system is not None) + [
        {"role": "user", "content": prompt}
    ]
    # AutoTokenizer would put GPT-2's pre-tokenizer in the place of the file's, which splits digits first.
    reference = PreTrainedTokenizerFast.from_pretrained(folder)
    expected = reference.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)[
        "input_ids"
    ]
    assert ids(folder, prompt, "--tokenize", *(() if system is None else ("--system", system))) == expected


def test_a_model_with_no_template_continues_the_prompt(tmp_path):
    folder = variant(tmp_path, {"tokenizer_config.json": lambda file: file.pop("chat_template")})
    assert ids(folder, "Once upon", "--tokenize") == ids(MODEL, "Once upon", "--tokenize", "--raw")
    assert b"--system needs a chat template" in call(folder, "Once upon", "--system", "Be brief.").stderr
