"""The parts of model.py that call llama.cpp, which bench/llama_cpp.sh builds.

Usage: llama_cpp_peer.py quantize SOURCE_FILE FILE RECIPE
       llama_cpp_peer.py time FILE PROMPT_IDS NEW_TOKENS
"""

import ctypes
import json
import resource
import sys
import time
from importlib import import_module
from typing import Any

from .rows import THREADS

llama = import_module("llama_cpp")


def quantize(source: str, file: str, recipe: str) -> None:
    parameters = llama.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{recipe}")
    if llama.llama_model_quantize(source.encode(), file.encode(), ctypes.byref(parameters)) != 0:
        sys.exit(f"llama.cpp could not quantise {source}")


def generate(context: Any, prompt: list[int], count: int) -> tuple[float, float]:
    """Tokens a second in prefill and in decode. Like llama-bench, it spends no time on choosing tokens."""

    def run(ids: list[int]) -> None:
        tokens = (llama.llama_token * len(ids))(*ids)
        if llama.llama_decode(context, llama.llama_batch_get_one(tokens, len(ids))) != 0:
            sys.exit("llama.cpp could not run the model")
        llama.llama_synchronize(context)

    llama.llama_memory_clear(llama.llama_get_memory(context), False)
    start = time.perf_counter()
    run(prompt)
    middle = time.perf_counter()
    for step in range(count):
        run([prompt[step % len(prompt)]])
    return len(prompt) / (middle - start), count / (time.perf_counter() - middle)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def time_model(file: str, prompt: str, count: str) -> None:
    """Each phase gets the faster of llama.cpp's two kinds of attention. The memory leaves out Python's."""
    ids, before = [int(each) for each in prompt.split()], peak_megabytes()
    llama.llama_backend_init()
    model = llama.llama_model_load_from_file(file.encode(), llama.llama_model_default_params())
    speeds = []
    for attention in (llama.LLAMA_FLASH_ATTN_TYPE_ENABLED, llama.LLAMA_FLASH_ATTN_TYPE_DISABLED):
        parameters = llama.llama_context_default_params()
        parameters.n_ctx, parameters.flash_attn_type = len(ids) + int(count), attention
        parameters.n_threads = parameters.n_threads_batch = THREADS
        context = llama.llama_init_from_model(model, parameters)
        generate(context, ids, 4)
        speeds.append(generate(context, ids, int(count)))
        llama.llama_free(context)
    prefill, decode = map(max, zip(*speeds, strict=True))
    version = f"of llama-cpp-python {llama.__version__}"
    megabytes = peak_megabytes() - before
    print(json.dumps({"version": version, "prefill": prefill, "decode": decode, "megabytes": megabytes}))


if __name__ == "__main__":
    commands = {"quantize": quantize, "time": time_model}
    if len(sys.argv) != 5 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
