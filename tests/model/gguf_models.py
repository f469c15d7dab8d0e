"""GGUF models as llama.cpp makes them, and what llama.cpp and Transformers compute from them."""

import copy
import ctypes
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import torch
from program import MODEL
from small import FEATURES, small_model

SILENCE = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(SILENCE, None)


def convert(jobs):
    """A job is a folder, the file to write, its type, and further options."""
    lists = [[str(folder), "--outfile", str(file), "--outtype", *rest] for folder, file, *rest in jobs]
    command = [sys.executable, "-B", Path(__file__).with_name("conversion_jobs.py")]
    done = subprocess.run(command, input=json.dumps(lists), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def quantise(source, file, kind, *, pure=False):
    """`pure` gives every matrix the one format, where llama.cpp would mix several."""
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype, options.pure = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}"), pure
    assert llama_cpp.llama_model_quantize(bytes(source), bytes(file), ctypes.byref(options)) == 0
    return file


def smol(kind):
    """SmolLM2 as BF16 or quantised. The files are kept beside its folder."""
    file = MODEL.with_name(f"{MODEL.name}-{(MODEL / 'revision').read_text()[:8]}-{kind}.gguf")
    if not file.exists():
        unfinished = file.with_suffix(".part")
        if kind == "BF16":
            convert([(MODEL, unfinished, "bf16")])
        else:
            quantise(smol("BF16"), unfinished, kind)
        unfinished.replace(file)
    return file


# ---- Small models, with rows that are whole blocks of every format

SIZES = {"hidden_size": 256, "intermediate_size": 512}
LLAMA = FEATURES["llama3 rope"] | FEATURES["attention bias"] | FEATURES["mlp bias"]
SMALL = {
    "llama": LLAMA,
    "tied": FEATURES["tied head"] | FEATURES["linear rope"] | FEATURES["eps"] | {"head_dim": 128},
    "qwen2": FEATURES["qwen2"] | FEATURES["tied head"],
    "qwen3": FEATURES["qwen3"] | {"head_dim": 128},
}


class SmallModels:
    def __init__(self, folder):
        self.folder = folder
        self.models = {name: small_model(folder / name, **SMALL[name] | SIZES) for name in SMALL}
        jobs = [(folder / name, folder / f"{name}-F32.gguf", "f32") for name in SMALL]
        jobs += [(folder / "llama", folder / f"llama-{kind}.gguf", kind.lower()) for kind in ("F16", "BF16")]
        jobs.append((folder / "qwen3", folder / "split.gguf", "f32", "--split-max-tensors", "10"))
        jobs.append((folder / "qwen2", folder / "fused-F32.gguf", "f32", "--fuse-qkv"))
        convert(jobs)

    def file(self, name, kind="F32"):
        file = self.folder / f"{name}-{kind}.gguf"
        return file if file.exists() else quantise(self.file(name), file, kind, pure=kind != "Q4_K_M")

    def dequantised(self, name, kind):
        """A new model of Transformers, with the weights that the `gguf` package reads from the file."""
        model = copy.deepcopy(self.models[name])
        config = model.config
        stored = {tensor.name: tensor for tensor in gguf.GGUFReader(self.file(name, kind)).tensors}
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
        for key, parameter in model.named_parameters():
            tensor = stored[names.get_name(key, (".weight", ".bias"))]
            values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
            if config.model_type == "llama" and key.split(".")[-2] in ("q_proj", "k_proj"):
                pairs = values.unflatten(0, (-1, config.head_dim // 2, 2))
                values = torch.cat([pairs[:, :, 0], pairs[:, :, 1]], 1).flatten(0, 1)
            parameter.data.copy_(values)
        return model


def rewrite(source, file, metadata=(), tensors=()):
    """A copy with some changes, where None removes. A tensor is an array, or bytes with their format."""
    reader, metadata, tensors = gguf.GGUFReader(source), dict(metadata), dict(tensors)
    writer = gguf.GGUFWriter(file, "")
    writer.kv_data[0].clear()
    for key, field in reader.fields.items():
        if key not in metadata and not key.startswith("GGUF."):
            writer.add_key_value(key, field.contents(), *field.types[:2])
    for key, value in metadata.items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in ({t.name: (t.data, t.tensor_type) for t in reader.tensors} | tensors).items():
        if tensor is not None:
            data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


# ---- Running llama.cpp


@contextmanager
def llama_cpp_logits(file, length):
    """Gives a function from `length` tokens to the logits of those from `first` on."""
    model = llama_cpp.llama_model_load_from_file(bytes(file), llama_cpp.llama_model_default_params())
    assert model
    options = llama_cpp.llama_context_default_params()
    options.n_ctx = options.n_batch = length
    options.n_threads = options.n_threads_batch = 2
    context = llama_cpp.llama_init_from_model(model, options)
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    batch = llama_cpp.llama_batch_init(length, 0, 1)

    def logits(tokens, first=0):
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
        batch.n_tokens = length
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i], batch.logits[i] = token, i, i >= first
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
        assert llama_cpp.llama_decode(context, batch) == 0
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), (length - first, vocabulary)).copy()

    yield logits
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)


def perplexity_of(logits, tokens, window):
    """By the method of llama-perplexity."""
    first, losses = window // 2, []
    for part in torch.tensor(tokens).unfold(0, window, window):
        rows = torch.from_numpy(logits(part.tolist(), first))
        losses.append(torch.nn.functional.cross_entropy(rows[:-1], part[first + 1 :]))
    return torch.stack(losses).mean().exp().item()
