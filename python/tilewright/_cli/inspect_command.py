"""Show a cubin's execution model, registers, shared memory and true spills, with no GPU."""

import argparse

from tilewright import _C
from tilewright._cli import output
from tilewright._files import display
from tilewright._limits import LARGEST_CUBIN, read_within

_ACCESSES = {
    "local_spills": "spills to local memory",
    "shared_spills": "spills to shared memory",
    "local_arrays": "local arrays",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="CUBIN", help="from any compiler")
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    name = display(arguments.file)
    cubin = _C.read_cubin(read_within(arguments.file, LARGEST_CUBIN), name)
    if arguments.json:
        output.print_json(cubin)
        return output.SUCCESS

    model = "Tile" if cubin["execution_model"] == "tile" else "SIMT"
    print(f"{name}: {model} code for {cubin['target']}")
    for kernel in cubin["kernels"]:
        print(f"\n{kernel['name']}")
        print(f"  {'registers':25}{kernel['registers']}")
        print(f"  {'static shared memory':25}{kernel['static_shared_bytes']} bytes")
        print(f"  {'stack frame':25}{kernel['frame_bytes']} bytes")
        for field, label in _ACCESSES.items():
            stored, loaded = kernel[field]["store_bytes"], kernel[field]["load_bytes"]
            print(
                f"  {label:25}" + (f"{stored} bytes stored, {loaded} loaded" if stored or loaded else "none")
            )
        if any((unknown := kernel["local_unknown"]).values()):
            print(
                f"  {'spills or arrays':25}{unknown['store_bytes']} bytes stored, "
                f"{unknown['load_bytes']} loaded: the cubin's list of spills is too long to be whole"
            )
    return output.SUCCESS
