"""Low-rank adapters, trained by examples/finetune.c and applied by llama.c, against PEFT and PyTorch."""

import copy
import json
import resource
import shutil

import numpy as np
import pytest
import torch
from gguf_models import rewrite, smol
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from program import FINETUNE, assert_refused, assert_same_bits, call, generate, peak_memory, text
from safetensors.torch import load_file, save_file
from small import PROMPT, TOLERANCE, reference_logits
from training import LENGTH, STARTS, TEXT, TOKENS, finetune, losses_of, train

EXACT = ("--exact", "--cache", "float32")
WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"


def tune(model, folder, *options, **settings):
    ids = folder.with_suffix(".txt")
    ids.write_text(" ".join(map(str, TOKENS)))
    return finetune("--ids", "--length", LENGTH, *options, model, ids, folder, **settings)


def initial(model, folder, *options):
    losses_of(tune(model, folder, "--steps", 1, "--lr", 0, *options))
    return load_file(folder / WEIGHTS)


def assert_applies(path, folder, model):
    new, logits = generate(path, PROMPT, 3, "--adapter", folder, *EXACT)
    np.testing.assert_allclose(logits, reference_logits(model, PROMPT + new[:-1]), rtol=0, atol=TOLERANCE)


RUNS = [
    ("llama", "Q4_K_M", ["--targets", "all-linear", "--rank", 4, "--alpha", 10], 1),
    ("llama", "BF16", ["--targets", "k_proj,down_proj", "--rank", 1, "--alpha", 0.5], 1),
    ("tied", "Q4_0", [], 3),
    ("qwen2", "Q8_0", ["--targets", "all-linear"], 1),
    ("qwen3", "Q4_K_M", ["--targets", "q_proj,k_proj,o_proj", "--seed", 5], 2),
    ("llama", "folder", ["--lora"], 1),
]


@pytest.mark.filterwarnings("error:.*(missing|[uU]nexpected)")
@pytest.mark.parametrize(("name", "kind", "options", "batch"), RUNS)
def test_training_follows_pytorch(small, tmp_path, name, kind, options, batch):
    path = small.folder / name if kind == "folder" else small.file(name, kind)
    base = small.models[name] if kind == "folder" else small.dequantised(name, kind)
    before = initial(path, tmp_path / "start", *options)
    tuned = tmp_path / "tuned"
    losses = losses_of(tune(path, tuned, "--steps", 10, "--lr", 0.003, "--batch", batch, *options))

    model = PeftModel.from_pretrained(copy.deepcopy(base), tmp_path / "start", is_trainable=True)
    sequences = torch.tensor([TOKENS[start : start + LENGTH + 1] for start in STARTS * 2 * batch])
    np.testing.assert_allclose(losses, train(model, sequences.split(batch), lr=0.003), rtol=0, atol=TOLERANCE)
    expected, found = get_peft_model_state_dict(model), load_file(tuned / WEIGHTS)
    assert found.keys() == expected.keys()
    for key, matrix in expected.items():
        assert (found[key] - matrix).norm() < 0.01 * (matrix - before[key]).norm(), key

    assert sorted(file.name for file in tuned.iterdir()) == [CONFIG, WEIGHTS]
    assert_applies(path, tuned, PeftModel.from_pretrained(copy.deepcopy(base), tuned))


def test_the_start_is_that_of_peft(small, tmp_path):
    file = small.file("llama", "Q4_0")
    found = initial(file, tmp_path / "default")
    peer = get_peft_model(copy.deepcopy(small.models["llama"]), LoraConfig())
    expected, config = get_peft_model_state_dict(peer), LoraConfig.from_pretrained(tmp_path / "default")
    assert (config.r, config.lora_alpha) == (LoraConfig().r, LoraConfig().lora_alpha)
    assert {key: m.shape for key, m in found.items()} == {key: m.shape for key, m in expected.items()}
    for key, matrix in found.items():
        for statistic in torch.min, torch.max, torch.std:
            assert statistic(matrix).item() == pytest.approx(statistic(expected[key]).item(), rel=0.1), key

    again = initial(file, tmp_path / "again", "--seed", 0, "--targets", "all-linear")
    other = initial(file, tmp_path / "other", "--seed", 1)
    assert all(torch.equal(again[key], matrix) for key, matrix in found.items())
    firsts = [m[0, 0].item() for key, m in [*found.items(), *other.items()] if "lora_A" in key]
    assert len(set(firsts)) == 8


def test_threads_change_no_bit(small, tmp_path):
    for threads in "13":
        losses_of(tune(small.file("qwen3", "Q4_K_M"), tmp_path / threads, "--threads", threads, "--batch", 2))
    assert (tmp_path / "1" / WEIGHTS).read_bytes() == (tmp_path / "3" / WEIGHTS).read_bytes()


def test_the_real_model_learns_and_is_never_held_as_floats(tmp_path):
    file, tuned = smol("Q4_K_M"), tmp_path / "tuned"
    options = ("--length", 32, "--steps", 6, "--lr", 0.002, "--targets", "all-linear", "--rank", 4)
    peak, _ = peak_memory(FINETUNE, *options, file, TEXT, tuned)
    # As float32 the model would take 540 MB, and its output layer alone 113.
    assert peak - file.stat().st_size <= 100e6
    start = TEXT.read_text("utf-8")[:700]
    before, after = (float(text(file, start, "--perplexity", 32, *a)) for a in ((), ("--adapter", tuned)))
    assert after < 0.8 * before


def test_a_failed_write_is_taken_back(small, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    done = tune(small.file("llama"), tmp_path / "tuned", preexec_fn=limit)
    assert (done.returncode, WEIGHTS in done.stderr) == (1, True)
    assert not (tmp_path / "tuned").exists()


OPTIONS = [
    (["--rank", 4], "--rank is for adapters: pass --lora too"),
    (["--lora", "--rank", 0], "--rank must be"),
    (["--lora", "--alpha", 0], "--alpha must be above 0"),
    (["--lora", "--targets", "q_proj,lm_head"], "--targets has 'lm_head'"),
    (["--lora", "--targets", ""], "--targets has ''"),
]


@pytest.mark.parametrize(("options", "cause"), OPTIONS, ids=[cause for _, cause in OPTIONS])
def test_bad_options(small, tmp_path, options, cause):
    done = tune(small.folder / "llama", tmp_path / "tuned", *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


# ---- Adapters that PEFT has saved


def save_with_peft(base, folder, dtype=torch.float32, **settings):
    torch.manual_seed(1)
    model = get_peft_model(copy.deepcopy(base), LoraConfig(init_lora_weights=False, **settings))
    model.save_pretrained(folder)
    save_file({key: m.to(dtype) for key, m in load_file(folder / WEIGHTS).items()}, folder / WEIGHTS)
    return PeftModel.from_pretrained(copy.deepcopy(base), folder)


SETTINGS = [
    {"target_modules": "all-linear", "r": 3, "lora_alpha": 5, "lora_dropout": 0.1},
    {"target_modules": ["k_proj"], "layers_to_transform": [1], "use_rslora": True, "dtype": torch.bfloat16},
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_adapters_from_peft(small, tmp_path, settings):
    file = small.file("llama", "Q4_K_M")
    assert_applies(file, tmp_path, save_with_peft(small.dequantised("llama", "Q4_K_M"), tmp_path, **settings))
    assert_same_bits(*(generate(file, PROMPT, 1, "--adapter", tmp_path, "--chunk", n)[1] for n in (1, 256)))


@pytest.fixture(scope="module")
def sound_adapter(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    save_with_peft(small.models["llama"], folder)
    return folder


PREFIX = "base_model.model.model.layers"
CHANGES = [
    ({"peft_type": "IA3"}, {}, "peft_type 'IA3' is not supported"),
    ({"use_dora": True}, {}, "use_dora is not supported"),
    ({"alpha_pattern": {"q_proj": 4}}, {}, "alpha_pattern is not supported"),
    ({"init_lora_weights": "pissa"}, {}, "'pissa' is not supported"),
    ({"r": 4}, {}, "lora_A.weight does not have the shape [4, 256]"),
    ({}, {f"{PREFIX}.0.mlp.up_proj.lora_A.weight": (8, 256)}, "up_proj.lora_B.weight, which"),
    ({}, {f"{PREFIX}.2.mlp.up_proj.lora_A.weight": (8, 256)}, "this network has no place"),
]


@pytest.mark.parametrize(("settings", "shapes", "cause"), CHANGES, ids=[cause for *_, cause in CHANGES])
def test_bad_adapters(small, sound_adapter, tmp_path, settings, shapes, cause):
    (tmp_path / CONFIG).write_text(json.dumps(json.loads((sound_adapter / CONFIG).read_text()) | settings))
    more = {name: torch.zeros(shape) for name, shape in shapes.items()}
    save_file(load_file(sound_adapter / WEIGHTS) | more, tmp_path / WEIGHTS)
    assert_refused(call(small.file("llama"), PROMPT, "--adapter", tmp_path), cause)


def test_a_count_of_layers_that_the_file_does_not_back(small, tmp_path):
    file = rewrite(small.file("llama", "Q4_0"), tmp_path / "model.gguf", {"llama.block_count": 2**31 - 1})
    (tmp_path / "ids").write_text("1 2 3")
    done = finetune("--ids", "--length", 2, file, tmp_path / "ids", tmp_path / "adapter")
    assert done.returncode == 1
    assert "lack blk.2.attn_norm.weight" in done.stderr


def test_folders_that_are_no_adapters_for_this_model(small, sound_adapter, tmp_path):
    file = small.file("qwen3")
    assert_refused(call(file, PROMPT, "--adapter", sound_adapter), "does not have the shape [512, 8]")
    assert_refused(call(file, PROMPT, "--adapter", tmp_path), f"it has no {CONFIG}")
    shutil.copy(sound_adapter / CONFIG, tmp_path)
    assert_refused(call(file, PROMPT, "--adapter", tmp_path), WEIGHTS)
