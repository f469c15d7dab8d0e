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


def convert(source: str, folder: str, dtype: str) -> None:
    model = transformers.LlamaForCausalLM.from_pretrained(source, dtype=getattr(torch, dtype))
    model.save_pretrained(folder)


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
