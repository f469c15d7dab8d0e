"""Small models with random weights, for what SmolLM2 does not have."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

TOLERANCE = 1e-3
PROMPT = [i * i % 101 for i in range(70)]
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
FEATURES = {
    "untied head": {},
    "tied head": {"tie_word_embeddings": True},
    "attention bias": {"attention_bias": True},
    "mlp bias": {"mlp_bias": True},
    "head_dim": {"head_dim": 22},
    "ungrouped heads": {"num_key_value_heads": 4},
    "one kv head": {"num_key_value_heads": 1},
    "eps": {"rms_norm_eps": 0.1},
    "linear rope": {"rope_parameters": {"rope_type": "linear", "rope_theta": 300.0, "factor": 4.0}},
    "llama3 rope": {"rope_parameters": LLAMA3_ROPE},
    "qwen2": {"model_type": "qwen2"},
    "qwen3": {"model_type": "qwen3"},
    "qwen3 with biases": {"model_type": "qwen3", "attention_bias": True, "head_dim": 22},
}


def small_model(folder, dtype=torch.float32, shard_size="1GB", model_type="llama", **features):
    sizes = {"vocab_size": 101, "hidden_size": 48, "intermediate_size": 83, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 128}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **sizes | heads | features))
    spread = 0.2 * (48 / model.config.hidden_size) ** 0.5
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.normal_(1 if "norm" in name else 0, spread)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def reference_logits(model, tokens):
    with torch.inference_mode():
        return model(torch.tensor([tokens])).logits[0].numpy()
