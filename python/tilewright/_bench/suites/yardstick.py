"""Ordinary Triton kernels: products, attention, memory-bound rows, and six in other styles."""

from tilewright._bench.suites import attention, attention_styles, layers, matmuls, rowwise
from tilewright._bench.workload import Case

CASES = {
    "matmul_2k": Case("gemm", matmuls.matmul, (2048, 2048, 2048), (128, 256, 128)),
    "matmul_4k": Case("gemm", matmuls.matmul, (4096, 4096, 4096), (256, 512, 320)),
    "matmul_8k": Case("gemm", matmuls.matmul, (8192, 8192, 8192), (384, 256, 64)),
    "matmul_ragged": Case("gemm", matmuls.matmul, (5001, 3008, 4112), (201, 272, 208)),
    "matmul_skinny": Case("gemm", matmuls.skinny_matmul, (16, 14336, 4096), (9, 256, 256)),
    "matmul_descriptors": Case("gemm", matmuls.expert_matmul, (4096, 4096, 4096), (384, 256, 192)),
    "linear_gelu": Case("gemm", matmuls.linear_gelu, (4096, 14336, 4096), (200, 272, 208)),
    "batched_matmul": Case("gemm", matmuls.batched_matmul, (64, 1024, 1024, 512), (3, 144, 272, 80)),
    "block_scaled_fp8": Case("gemm", matmuls.block_scaled_fp8, (4096, 7168, 4096), (200, 256, 512)),
    "routed_matmul": Case("gemm", matmuls.routed_matmul, (16384, 8, 4096, 4096), (300, 3, 256, 128)),
    "attention_4k": Case("attention", attention.forward, (4, 32, 4096, 128, False), (1, 2, 256, 128, False)),
    "attention_4k_causal": Case(
        "attention", attention.forward, (4, 32, 4096, 128, True), (1, 2, 384, 128, True)
    ),
    "attention_1k_causal": Case(
        "attention",
        attention.forward,
        (16, 32, 1024, 128, True),
        (2, 1, 128, 128, True),
    ),
    "attention_d64": Case("attention", attention.forward, (4, 32, 4096, 64, False), (1, 2, 256, 64, False)),
    "attention_descriptors": Case(
        "attention", attention.expert_forward, (4, 32, 4096, 128), (1, 2, 256, 128)
    ),
    "attention_backward": Case("attention", attention.backward, (2, 32, 4096, 128), (1, 2, 256, 128)),
    "swiglu": Case("memory", rowwise.swiglu, (1 << 27,), (10001,)),
    "softmax": Case("memory", rowwise.softmax, (32768, 4096), (5, 1000)),
    "softmax_wide": Case("memory", rowwise.softmax, (4096, 50257), (2, 9001)),
    "layer_norm": Case("memory", rowwise.layer_norm, (32768, 5120), (5, 1280)),
    "cross_entropy": Case("memory", rowwise.cross_entropy, (4096, 128256), (3, 5000)),
    "transpose": Case("memory", rowwise.transpose, (8192, 16384), (200, 336)),
    "windowed_attention": Case(
        "styles", attention_styles.windowed, (4, 32, 8, 4096, 128, 1024), (1, 4, 2, 300, 128, 100)
    ),
    "varlen_attention": Case(
        "styles", attention_styles.varlen, (24, 200, 4096, 16, 128), (3, 40, 400, 2, 128)
    ),
    "paged_decode": Case(
        "styles", attention_styles.paged_decode, (128, 512, 3584, 32, 8, 128), (3, 20, 400, 8, 2, 128)
    ),
    "int4_matmul": Case("styles", layers.int4_matmul, (1024, 14336, 4096), (200, 256, 384)),
    "linear_attention": Case("styles", layers.linear_attention, (8, 4096, 16, 128), (2, 200, 2, 128)),
    "conv2d": Case("styles", layers.conv2d, (64, 56, 128, 256, 1), (3, 19, 80, 144, 2)),
}
