"""Has stock Triton compile a launch as far as PTX, for a GPU that need not be here, and simulates that."""

import functools

import torch
from stock_kernels import CORPUS
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource
from triton.runtime.jit import mangle_type

from tilewright import _C

WAIVERS = [name for name in vars(_C.Waivers) if not name.startswith("_")]


def compile_to_ptx(launch, sm):
    """Gives the PTX and Triton's metadata. Pointers and integers are taken to be multiples of 16."""
    kernel, target = launch.kernel, GPUTarget("cuda", sm, 32)
    constants = {name: value for name, value in launch.keywords.items() if name in kernel.arg_names}
    types = [mangle_type(argument) for argument in launch.arguments]
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(types) if kind[0] in "*i"}
    source = (GluonASTSource if kernel.is_gluon() else ASTSource)(kernel, signature, constants, aligned)

    backend, context, stages = CUDABackend(target), ir.context(), {}
    options = backend.parse_options({k: v for k, v in launch.keywords.items() if k not in constants})
    ir.load_dialects(context)
    backend.load_dialects(context)
    backend.add_stages(stages, options, source.language)
    del stages["cubin"]
    helpers = backend.get_codegen_implementation(options), backend.get_module_map()
    product, metadata = source.make_ir(target, options, *helpers, context), dict(vars(options))
    for stage in stages.values():
        product = stage(product, metadata)
    return product, metadata


@functools.cache
def compiled(key):
    return compile_to_ptx(CORPUS[key](), key[0])


def _pointer(tensor):
    return tensor.data_ptr(), tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes


def _tensor_map(descriptor, layout):
    size, (rows, columns) = descriptor.base.itemsize, descriptor.shape
    box = [*reversed(layout["block_size"]), 0, 0, 0]
    strides = [descriptor.strides[0] * size, 0, 0, 0]
    swizzle = 16 << layout["swizzle"]
    return _C.TensorMap(descriptor.base.data_ptr(), size, 2, [columns, rows, 0, 0, 0], strides, box, swizzle)


def simulate(ptx, metadata, launch, seed=0, waived=WAIVERS):
    """Passes the arguments as stock's launcher does."""
    arguments, maps, layouts = [], [], iter(metadata.get("tensordesc_meta") or ())
    for argument in launch.arguments:
        if isinstance(argument, int):
            arguments.append((argument, 0, 0))
        elif isinstance(argument, torch.Tensor):
            arguments.append(_pointer(argument))
        else:
            maps.append(_tensor_map(argument, next(layouts)))
            # The simulator learns of a storage from an argument, so the shape and strides carry this one.
            arguments += [(n, *_pointer(argument.base)[1:]) for n in (*argument.shape, *argument.strides)]
    arguments += [(0, 0, 0)] * 2  # Scratch memory, which these kernels do not use.

    waivers = _C.Waivers()
    for rule in waived:
        setattr(waivers, rule, True)
    plan = dict(
        entry=metadata["name"],
        parameters=["i64"] * len(arguments),
        threads=32 * metadata["num_warps"],
        shared_bytes=metadata["shared"],
        cluster=metadata["num_ctas"],
    )
    grid = (launch.grid[0] * metadata["num_ctas"], *launch.grid[1:])
    _C.simulate_ptx(ptx, plan, grid, arguments, maps, seed, waivers)
