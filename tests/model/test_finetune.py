"""examples/finetune.c against Transformers and torch.optim.AdamW in float32, and what it refuses."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
import torch
from program import FINETUNE, MODEL, generate, ids
from safetensors.torch import load_file, save_file
from small import FEATURES, TOLERANCE, small_model
from training import LENGTH, STARTS, TEXT, TOKENS, finetune, loss_on, losses_of, train
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast


@torch.no_grad()
def measured_loss(model, batch):
    return loss_on(model, batch).item()


def load(folder):
    """With no type asked for, as a user would."""
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    assert model.dtype == torch.float32
    return model


def test_ten_steps_of_the_real_model(tmp_path):
    length, text = 24, TEXT.read_text("utf-8")
    tokens = PreTrainedTokenizerFast.from_pretrained(MODEL).encode(text)
    *batches, eleventh = torch.tensor(tokens).unfold(0, length + 1, length)[:11, None]
    tuned = tmp_path / "tuned"
    losses = losses_of(finetune("--length", length, "--steps", 10, MODEL, TEXT, tuned))

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    untrained = measured_loss(model, eleventh)
    np.testing.assert_allclose(losses, train(model, batches, lr=5e-5), rtol=0, atol=TOLERANCE)
    expected = measured_loss(model, eleventh)
    assert abs(expected - untrained) > 10 * TOLERANCE

    model = load(tuned)
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert measured_loss(model, eleventh) == pytest.approx(expected, abs=TOLERANCE)
    logits = torch.from_numpy(generate(tuned, eleventh[0, :-1].tolist(), 1)[1])
    loss = torch.nn.functional.cross_entropy(logits, eleventh[0, 1:])
    assert loss.item() == pytest.approx(expected, abs=TOLERANCE)

    for name in "tokenizer.json", "tokenizer_config.json", "generation_config.json":
        assert (tuned / name).read_bytes() == (MODEL / name).read_bytes()
    chat = AutoTokenizer.from_pretrained(tuned).apply_chat_template(
        [{"role": "user", "content": "Hello"}], add_generation_prompt=True, return_dict=True
    )
    assert ids(tuned, "Hello", "--tokenize") == chat["input_ids"]
    shutil.rmtree(tuned)  # pytest would keep half a gigabyte


# ---- On small models


@pytest.fixture
def paths(tmp_path):
    """The arguments: where the model is to be, a file of TOKENS, and a folder that does not exist."""
    (tmp_path / "ids.txt").write_text(" ".join(map(str, TOKENS)))
    return tmp_path / "model", tmp_path / "ids.txt", tmp_path / "tuned"


def assert_follows(paths, model, batch=1, weight_decay=0.01):
    options = ("--steps", 10, "--batch", batch, "--lr", 0.003, "--weight-decay", weight_decay)
    losses = losses_of(finetune("--ids", "--length", LENGTH, *options, *paths))
    sequences = torch.tensor([TOKENS[start : start + LENGTH + 1] for start in STARTS * 2 * batch])
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    expected = train(model, sequences.split(batch), lr=0.003, weight_decay=weight_decay)
    np.testing.assert_allclose(losses, expected, rtol=0, atol=TOLERANCE)

    tuned = dict(load(paths[2]).named_parameters())
    assert tuned.keys() == before.keys() == load_file(paths[2] / "model.safetensors").keys()
    for name, weight in model.named_parameters():
        assert (tuned[name] - weight).norm() < 0.01 * (weight - before[name]).norm(), name
    with torch.no_grad():
        expected = load(paths[2])(torch.tensor([TOKENS])).logits[0]
    np.testing.assert_allclose(generate(paths[2], TOKENS, 1)[1], expected, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("feature", FEATURES)
def test_features(paths, feature):
    assert_follows(paths, small_model(paths[0], **FEATURES[feature]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_narrow_weights_in_shards(paths, dtype):
    assert_follows(paths, small_model(paths[0], dtype, "20KB"))


@pytest.mark.parametrize(("batch", "weight_decay"), [(3, 0), (7, 2)])
def test_options(paths, batch, weight_decay):
    assert_follows(paths, small_model(paths[0]), batch, weight_decay)


@pytest.mark.parametrize("pad", [TOKENS[3], TOKENS[3] - 101])
def test_the_padding_token_gets_no_gradient(paths, pad):
    small_model(paths[0])
    config = paths[0] / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"pad_token_id": pad}))
    assert_follows(paths, load(paths[0]))


@pytest.mark.parametrize("change", [0, 0.1])
def test_a_tied_head_that_is_stored_too(paths, change):
    small_model(paths[0], tie_word_embeddings=True)
    weights = load_file(paths[0] / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"] + change
    save_file(weights, paths[0] / "other", {"format": "pt"})
    (paths[0] / "other").replace(paths[0] / "model.safetensors")
    assert_follows(paths, load(paths[0]))


@pytest.fixture(scope="module")
def sound_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    small_model(folder)
    return folder


@pytest.fixture
def ready(paths, sound_model):
    shutil.copytree(sound_model, paths[0])
    return paths


def short_run(paths, *options, **settings):
    return finetune("--ids", "--length", LENGTH, *options, *paths, **settings)


@pytest.mark.parametrize(
    ("length", "batch", "steps"), [(11, 1, 5), (11, 2, 3), (7, 1, 7), (49, 1, 1), (1, 49, 1)]
)
def test_the_default_is_one_pass(ready, length, batch, steps):
    assert len(losses_of(short_run(ready, "--length", length, "--batch", batch))) == steps


def test_threads_change_no_bit(ready):
    files = []
    for threads in 1, 3:
        folder = ready[2] / str(threads)
        folder.mkdir(parents=True)  # an empty folder will do
        losses_of(short_run((*ready[:2], folder), "--threads", threads, "--batch", 40))
        files.append((folder / "model.safetensors").read_bytes())
    assert files[0] == files[1]


# ---- Refusals


def assert_refused(done, cause, *, before_training=True):
    assert done.returncode == 1
    assert re.match(f"finetune: .*{cause}", done.stderr), done.stderr
    assert (done.stdout == "") == before_training


TEXTS = [
    (None, "cannot open .*No such file"),
    (b"", "is empty"),
    (b"Hello", "too short: it takes two tokens"),
    (b"One two three four", "too short for a sequence of 256 .*--length 3"),
    (b"caf\xe9", "text.txt is not valid UTF-8"),
    ("Hello".encode("utf-16"), "null character"),
]


@pytest.mark.parametrize(("content", "cause"), TEXTS, ids=[cause for _, cause in TEXTS])
def test_bad_text(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "text.txt").write_bytes(content)
    assert_refused(finetune(MODEL, tmp_path / "text.txt", tmp_path / "tuned"), cause)
    assert not (tmp_path / "tuned").exists()


OPTIONS = [
    (["--length", 129], "context holds 128"),
    (["--length", 50], "too short .*--length 49"),
    (["--steps", 0], "--steps must be"),
    (["--batch", "2x"], "--batch must be"),
    (["--lr", -1], "--lr must be"),
    (["--weight-decay", "nan"], "--weight-decay must be"),
]


@pytest.mark.parametrize(("options", "cause"), OPTIONS, ids=[cause for _, cause in OPTIONS])
def test_bad_options(ready, options, cause):
    assert_refused(short_run(ready, *options), cause)


def test_a_token_that_the_model_lacks(ready):
    ready[1].write_text("1 " * 20 + "101")
    assert_refused(short_run(ready), "token 101")


@pytest.mark.parametrize("arguments", [[], [MODEL, TEXT], ["--unknown", MODEL, TEXT, "tuned"]])
def test_usage(arguments):
    done = finetune(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert subprocess.check_output([FINETUNE, "--help"], text=True) in done.stderr


def test_bad_output_folders(ready):
    model, text, tuned = ready
    before = {file: file.read_bytes() for file in (text, *model.iterdir())}
    assert_refused(short_run((model, text, model)), "is not empty")
    assert_refused(short_run((model, text, text)), "Not a directory")
    assert_refused(short_run((model, text, tuned / "deeper")), "cannot make the folder .*No such file")
    assert before == {file: file.read_bytes() for file in (text, *model.iterdir())}


def test_an_empty_folder_that_takes_no_file(ready):
    """Permissions would not stop root, but nobody can write into a folder that has been removed."""
    ready[2].mkdir()
    handle = os.open(ready[2], os.O_RDONLY)
    ready[2].rmdir()
    done = short_run((*ready[:2], "."), preexec_fn=lambda: os.fchdir(handle))
    os.close(handle)
    assert_refused(done, "cannot write into")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--steps", 5], "loss of step . is not finite.*--lr"),
        (["--steps", 1], "not finite after the last step"),
    ],
)
def test_divergence_writes_nothing(ready, options, cause):
    assert_refused(short_run(ready, "--lr", 3e38, *options), cause, before_training=False)
    assert not ready[2].exists()


@pytest.mark.parametrize("existed", [False, True])
def test_a_failed_write_is_taken_back(ready, existed):
    if existed:
        ready[2].mkdir()
    # The small files fit, and the weights do not.
    done = short_run(ready, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000)))
    assert_refused(done, "model.safetensors.*size limit", before_training=False)
    assert list(ready[2].iterdir()) == [] if existed else not ready[2].exists()


def test_a_killed_run_leaves_nothing(ready):
    command = [FINETUNE, "--ids", "--length", "8", "--steps", "1000000", *ready]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert any(line.startswith("step 2 of 1000000") for line in child.stdout)
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert not ready[2].exists()
