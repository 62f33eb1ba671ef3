"""Both products of a fused mixture of experts, with the configs that each library picks for an H100."""

import json
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
import triton.language as tl

from tilewright._bench.suites.serving import deep_gemm_peers
from tilewright._bench.suites.serving.deep_gemm_peers import BLOCK, Scaled
from tilewright._bench.suites.serving.libraries import FP8, load
from tilewright._bench.suites.serving.replay import Call, Data, Tensors, cases

_CONFIG_NAMES = dict(bf16=None, fp8="fp8_w8a8", block="fp8_w8a8", int8="int8_w8a16", int4="int4_w4a16")
_BLOCKS = dict(block=[BLOCK, BLOCK], int4=[0, BLOCK])


def _align(
    data: Data, routes: torch.Tensor, experts: int, rows: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Token slots sorted by expert and padded to whole tiles; each tile's expert; the padded length."""
    flat = routes.flatten().cpu()
    most = min(len(flat) + experts * (rows - 1), len(flat) * rows)
    slots = torch.full((triton.cdiv(most, rows) * rows,), len(flat))
    owners: list[int] = []
    for expert in flat.unique().tolist():
        mine = (flat == expert).nonzero()[:, 0]
        slots[len(owners) * rows :][: len(mine)] = mine
        owners += [expert] * triton.cdiv(len(mine), rows)
    unused = [-1] * (len(slots) // rows - len(owners))
    return data.ints(slots)[:most], data.ints(owners + unused), data.ints([len(owners) * rows])


class _Product:
    def __init__(
        self, data: Data, kind: str, rows: int, routes: torch.Tensor, experts: int, n: int, k: int
    ) -> None:
        self.kind, self.routes = kind, routes.flatten()
        self.x = data.normal(rows, k, dtype=FP8 if kind in ("fp8", "block") else torch.bfloat16)
        self.y = data.output(*routes.shape, n)
        self.x_scale: Any = None
        self.w_scale: Any = None
        if kind == "int4":
            self.w = data.bits(experts, n, k // 2, dtype=torch.uint8)
            self.w_scale = data.uniform(experts, n, k // BLOCK, dtype=torch.bfloat16)
        elif kind == "int8":
            self.w, self.w_scale = data.bits(experts, n, k, dtype=torch.int8), data.uniform(experts, n)
        else:
            self.w = data.normal(experts, n, k, dtype=self.x.dtype)
        if kind == "fp8":
            self.x_scale, self.w_scale = data.uniform(1), data.uniform(experts)
        if kind == "block":
            self.x_scale, self.w_scale = (
                data.uniform(rows, k // BLOCK),
                data.uniform(experts, n // BLOCK, k // BLOCK),
            )

    def check(self, _: object) -> Tensors:
        """The rows of one expert."""
        expert = int(self.routes[-1])
        slots = (self.routes == expert).nonzero()[:, 0]
        tokens = slots // (len(self.routes) // len(self.x))
        got, x, w = self.y.flatten(0, 1)[slots], self.x.float()[tokens], self.w[expert].float()
        if self.kind == "block":
            return got, Scaled(x, self.x_scale[tokens], w, self.w_scale[expert]).exact()
        if self.kind == "int4":
            w = (torch.stack([w % 16, w // 16], -1).flatten(1) - 8) * self.w_scale[expert].repeat_interleave(
                BLOCK, 1
            )
        if self.kind == "int8":
            w = w * self.w_scale[expert][:, None]
        if self.kind == "fp8":
            w = w * self.w_scale[expert] * self.x_scale
        return got, x @ w.T


def _sglang_config(default: dict[str, int], tokens: int, experts: int, width: int) -> dict[str, int]:
    config = {key: value for key, value in default.items() if key != "SPLIT_K"}
    folder = Path(load("sglang_moe").__file__).parent / "configs" / "triton_3_5_1"
    for file in folder.glob(f"E={experts},N={width},*H100*block_shape*].json"):
        table = json.loads(file.read_bytes())
        config = table[min(table, key=lambda size: abs(int(size) - tokens))]
    return config


def moe(
    data: Data, library: str, kind: str, tokens: int, experts: int, top: int, hidden: int, width: int
) -> Call:
    routes, weights = data.ints(torch.rand(tokens, experts).topk(top).indices), data.uniform(tokens, top)
    up = _Product(data, kind, tokens, routes, experts, 2 * width, hidden)
    down = _Product(data, kind, tokens * top, routes, experts, hidden, width)
    if library == "vllm" and down.x.dtype != FP8:  # vLLM cuts both from one workspace.
        x, y = torch.cat([down.x.flatten(), down.y.flatten()]).split([down.x.numel(), down.y.numel()])
        down.x, down.y = x.view_as(down.x), y.view_as(down.y)
    vllm, block = load("moe"), _BLOCKS.get(kind)
    flags = dict(
        use_int8_w8a16=kind == "int8",
        use_int4_w4a16=kind == "int4",
        block_shape=block,
        compute_type=tl.bfloat16,
    )
    eight = dict(use_fp8_w8a8=kind in ("fp8", "block"), use_int8_w8a8=False, per_channel_quant=False)
    config = vllm.try_get_optimal_moe_config(
        up.w.shape, down.w.shape, top, _CONFIG_NAMES[kind], tokens, block
    )
    if library == "sglang":
        config = _sglang_config(config, tokens, experts, width)
    order: tuple[Any, ...] = _align(data, routes, experts, config["BLOCK_SIZE_M"])
    if library == "vllm" and kind != "int4" and tokens * top * 4 <= experts:  # vLLM then does not sort.
        order = None, routes.flatten(), data.ints([tokens * top * config["BLOCK_SIZE_M"]])

    def call() -> None:
        for p, weighted, copies in (up, False, top), (down, True, 1):
            rest = (*order, weighted, copies, config)
            if library == "sglang":  # Its quantizer is a CUDA kernel.
                sglang = load("sglang_moe")
                with mock.patch.object(
                    sglang, "sglang_per_token_group_quant_fp8", return_value=(p.x, p.x_scale)
                ):
                    sglang.invoke_fused_moe_kernel(
                        p.x, p.w, None, p.y, None, p.w_scale, None, weights, routes, *rest, **flags, **eight
                    )
            elif kind == "int4":
                vllm.invoke_fused_moe_wna16_triton_kernel(
                    p.x, p.w, p.y, p.w_scale, None, weights, *rest, **flags
                )
            else:
                vllm.invoke_fused_moe_triton_kernel(
                    p.x, p.w, p.y, p.x_scale, p.w_scale, weights, *rest, **flags, **eight
                )

    more: dict[str, Any] = dict(outputs=[up.y, down.y])
    if kind == "block":
        products = [Scaled(p.x, p.x_scale, p.w, p.w_scale) for p in (up, down)]
        more["peer"] = deep_gemm_peers.grouped(
            products, lambda: _align(data, routes, experts, BLOCK)[:2], tokens * top
        )
    if tokens * top < 64 * experts:
        return data.streaming(
            call, len(routes.unique()) * (up.w[0].nbytes + down.w[0].nbytes), up.check, **more
        )
    dense = [data.dense(tokens * top, p.w.shape[1], p.x.shape[1], p.x.dtype) for p in (up, down)]
    flops = 6 * tokens * top * hidden * width
    return Call(call, lambda: [each() for each in dense], up.check, flops, precision=up.x.dtype, **more)


def mxfp4(data: Data, tokens: int, experts: int, top: int, hidden: int, width: int) -> Call:
    """gpt-oss's first product with its SwiGLU, on weights swizzled for Hopper."""
    ogs, tensor, layout, routing, swiglu, flags = (
        load(f"triton_kernels.{name}")
        for name in (
            "matmul_ogs",
            "tensor",
            "tensor_details.layout",
            "routing",
            "swiglu",
            "matmul_ogs_details.opt_flags",
        )
    )
    flags.update_opt_flags_constraints(dict(split_k=1))
    order = data.ints(torch.rand(tokens, experts).topk(top).indices.flatten()).sort(stable=True)
    counts = order.values.bincount(minlength=experts).int()
    routes = routing.RoutingData(
        None, counts, experts, top, routing.compute_expt_data_torch(counts, experts, tokens * top)
    )
    gather = routing.GatherIndx(order.indices.int(), order.indices.argsort().int())
    x, bias = data.normal(tokens, hidden), data.normal(experts, 2 * width, dtype=torch.float32)
    packed = data.bits(experts, 2 * width, hidden // 2, dtype=torch.uint8)
    exponents = data.uniform(experts, 2 * width, hidden // 32, low=118, high=122, dtype=torch.uint8)
    w = tensor.convert_layout(
        tensor.wrap_torch_tensor(packed.mT, dtype=tensor.FP4), layout.HopperMXValueLayout, mx_axis=1
    )
    scales = tensor.convert_layout(
        tensor.wrap_torch_tensor(exponents.mT), layout.HopperMXScaleLayout, mx_axis=1, num_warps=8
    )
    activation = ogs.FusedActivation(
        ogs.FnSpecs("swiglu", swiglu.swiglu_fn, ("alpha", "limit")), (1.702, 7.0), 2
    )

    def call() -> Any:
        precision = ogs.PrecisionConfig(weight_scale=scales)
        return ogs.matmul_ogs(
            x, w, bias, routes, gather, precision_config=precision, fused_activation=activation
        )

    def check(y: torch.Tensor) -> Tensors:
        expert, sizes = int(order.values[-1]), data.ints([0, 1, 2, 3, 4, 6, 8, 12], torch.float32) / 2
        codes = torch.stack([packed[expert] & 15, packed[expert] >> 4], -1).flatten(1).long()
        weights = torch.cat([sizes, -sizes])[codes] * torch.exp2(exponents[expert] - 127.0).repeat_interleave(
            32, 1
        )
        sums = weights @ x[order.indices[-1] // top].float() + bias[expert]
        gate, linear = sums[::2].clamp(max=7), sums[1::2].clamp(-7, 7)
        return y[-1], gate * torch.sigmoid(1.702 * gate) * (linear + 1)

    if tokens <= 64:
        return data.streaming(
            call, int(counts.count_nonzero()) * (packed[0].nbytes + exponents[0].nbytes), check
        )
    return Call(
        call, data.dense(tokens * top, 2 * width, hidden, x.dtype), check, 4 * tokens * top * hidden * width
    )


_MODELS = dict(
    qwen3=(128, 8, 2048, 384),
    mixtral=(8, 2, 4096, 7168),
    minimax=(256, 8, 3072, 384),
    jamba=(16, 2, 4096, 3584),
)
_LAYERS = [
    ("vllm", "bf16", "qwen3", (1, 64, 4096)),
    ("vllm", "bf16", "mixtral", (16, 4096)),
    ("vllm", "fp8", "mixtral", (4096,)),
    ("vllm", "block", "minimax", (32, 4096)),
    ("sglang", "block", "minimax", (32, 4096)),
    ("vllm", "int8", "jamba", (16,)),
    ("vllm", "int4", "mixtral", (32, 2048)),
]
CASES = cases(
    "moe",
    {
        f"{'sgl_' * (library == 'sglang')}moe_{kind}_{model}_{tokens}": (
            moe,
            (library, kind, tokens, *_MODELS[model]),
            (library, kind, min(tokens, 300), 8, 2, 256, 128),
        )
        for library, kind, model, sizes in _LAYERS
        for tokens in sizes
    },
) | cases(
    "moe",
    {
        f"moe_mxfp4_gpt_oss_{n}": (mxfp4, (n, 32, 4, 3072, 2944), (min(n, 200), 4, 2, 256, 256))
        for n in (32, 4096)
    },
)
