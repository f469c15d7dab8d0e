"""Runs llama.cpp's converter on each list of arguments in the JSON on standard input.

It has a process of its own since it imports its own `gguf` package, and one process serves many jobs since
the imports take longer than a small model does.
"""

import json
import os
import sys

sys.path.insert(0, os.environ["LLAMA_CPP_SOURCE"])
import convert_hf_to_gguf as converter

find_class = converter.get_model_class


def allowing_no_tokenizer(*arguments, **options):
    """The converter takes only the tokenizers of published models, which a small model has no room for."""
    base = find_class(*arguments, **options)

    class Model(base):
        model_arch = base.model_arch

        def set_vocab(self):
            if (self.dir_model / "tokenizer.json").exists():
                super().set_vocab()
                return
            self.gguf_writer.add_tokenizer_model("none")
            if self.hparams["model_type"] != "llama":
                self.gguf_writer.add_vocab_size(self.hparams["vocab_size"])

    return Model


converter.get_model_class = allowing_no_tokenizer
for job in json.load(sys.stdin):
    sys.argv[1:] = job
    converter.main()
