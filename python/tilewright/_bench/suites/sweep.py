"""The yardstick's product and attention at the sizes of real models, from decoding to training."""

import torch

from tilewright._bench.suites import attention, matmuls
from tilewright._bench.workload import Case

# layer: its output width, its input width, and the numbers of tokens to try
_LAYERS = {
    "llama3_8b_qkv": (6144, 4096, (1, 48, 512, 16384)),
    "llama3_8b_gate_up": (28672, 4096, (4, 256, 4096)),
    "llama3_8b_down": (4096, 14336, (16, 128, 1024, 8192)),
    "llama3_8b_head": (128256, 4096, (1, 64)),
    "llama3_70b_out": (8192, 8192, (8, 384, 2048)),
    "llama3_70b_qkv_tp8": (1280, 8192, (32, 768, 16384)),
    "llama2_7b_up": (11008, 4096, (2, 200, 3000)),
    "qwen2_7b_down": (3584, 18944, (24, 1500)),
    "qwen2_7b_qkv": (4608, 3584, (96, 6000)),
    "gemma2_9b_up": (14336, 3584, (12, 640)),
    "deepseek_v3_kv_down": (576, 7168, (128, 8192)),
    "deepseek_v3_kv_up": (32768, 512, (16, 4096)),
    "deepseek_v3_expert_down": (7168, 2048, (7, 320)),
    "gpt2_up": (3072, 768, (1024, 16384)),
    "gpt2_head": (50257, 768, (2048,)),
    "bert_large_out": (1024, 1024, (512, 12288)),
    "vit_h_down": (1280, 5120, (8224,)),
}

# tokens: sequences and heads
_LENGTHS = {
    512: (16, 32),
    1024: (8, 32),
    2048: (4, 32),
    4096: (2, 32),
    8192: (1, 32),
    16384: (1, 8),
    32768: (1, 4),
}

CASES: dict[str, Case] = {}
for _name, _dtype in (("bf16", torch.bfloat16), ("fp16", torch.float16)):
    for _layer, (_n, _k, _counts) in _LAYERS.items():
        for _m in _counts:
            CASES[f"{_layer}_m{_m}_{_name}"] = Case(
                f"products_{_name}", matmuls.linear, (_m, _n, _k, _dtype), (min(_m, 200), 144, 128, _dtype)
            )
    for _length, _batch in _LENGTHS.items():
        for _causal in (False, True):
            CASES[f"attention_{_length}{'_causal' * _causal}_{_name}"] = Case(
                f"attention_{_name}",
                attention.forward_in,
                (*_batch, _length, 128, _causal, _dtype),
                (1, 1, 256, 128, _causal, _dtype),
            )
