"""The parts of model.py and training.py that run in the peers' environment.

Usage: model_peers.py convert SOURCE_FOLDER FOLDER DTYPE
       model_peers.py time FOLDER PROMPT_IDS NEW_TOKENS
       model_peers.py train FOLDER IDS_FILE LENGTH
"""

import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

# By name, since a type checker takes minutes to follow it.
transformers = import_module("transformers")
VERSION = f"{transformers.__version__} on PyTorch {torch.__version__}"


def write_gguf(model: Any, path: Path) -> None:
    """A file for timing only: it has no tokenizer, and q and k are not in llama.cpp's order of rows."""
    gguf, config = import_module("gguf"), model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        renamed, weight = names.get_name(name, try_suffixes=(".weight",)), parameter.detach()
        if weight.dtype == torch.bfloat16 and weight.ndim == 2:
            writer.add_tensor(
                renamed, weight.view(torch.int16).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16
            )
        else:
            writer.add_tensor(renamed, weight.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(source: str, folder: str, dtype: str) -> None:
    model = transformers.LlamaForCausalLM.from_pretrained(source, dtype=getattr(torch, dtype))
    model.save_pretrained(folder)
    write_gguf(model, Path(folder) / "model.gguf")


def generate(model: Any, prompt: list[int], count: int) -> dict[str, Any]:
    """A bare loop over the cache, which has less overhead than `model.generate`."""
    cache = transformers.DynamicCache(config=model.config)

    def choose(ids: list[int]) -> int:
        return int(model(torch.tensor([ids]), cache=cache, logits_to_keep=1).logits.argmax())

    start = time.perf_counter()
    tokens = [choose(prompt)]
    middle = time.perf_counter()
    for _ in range(count):
        tokens.append(choose(tokens[-1:]))
    end = time.perf_counter()
    return {"prefill": len(prompt) / (middle - start), "decode": count / (end - middle), "tokens": tokens}


def time_model(folder: str, prompt: str, count: str) -> None:
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype="auto")
    ids = [int(each) for each in prompt.split()]
    with torch.inference_mode():
        generate(model, ids, 4)
        result = generate(model, ids, int(count))
    print(json.dumps(result | {"version": VERSION}))


def train(folder: str, ids_file: str, length: str) -> None:
    """One pass, with the defaults of examples/finetune.c and the fastest settings of eager PyTorch."""
    model = transformers.LlamaForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="sdpa"
    )
    optimiser = torch.optim.AdamW(model.train().parameters(), lr=5e-5, weight_decay=0.01, fused=True)
    ids = torch.tensor([int(each) for each in Path(ids_file).read_text().split()])
    losses, speeds = [], []
    for sequence in ids.unfold(0, int(length) + 1, int(length)):
        start = time.perf_counter()
        # No name holds the logits, so that they are freed as early as they can be.
        loss = torch.nn.functional.cross_entropy(
            model(sequence[None, :-1], use_cache=False).logits.squeeze(0), sequence[1:]
        )
        torch.autograd.backward(loss)
        optimiser.step()
        optimiser.zero_grad()
        speeds.append(int(length) / (time.perf_counter() - start))
        losses.append(loss.item())
    print(json.dumps({"version": VERSION, "losses": losses, "speeds": speeds}))


if __name__ == "__main__":
    commands: dict[str, Callable[[str, str, str], None]] = {
        "convert": convert,
        "time": time_model,
        "train": train,
    }
    if len(sys.argv) != 5 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
