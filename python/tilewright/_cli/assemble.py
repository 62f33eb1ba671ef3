"""Assemble the Tile IR kernels that a store has recorded, with no GPU."""

import argparse
import os
import sys

from tilewright._cli import output
from tilewright._errors import UserError
from tilewright._pool import pool_of
from tilewright._tileir import assembler
from tilewright._tileir.store import Job, Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="the folder that TILEWRIGHT_TILE_STORE named")
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="assemblers to run at once; default: one a core"
    )
    output.add_json_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    store = Store(arguments.store)
    jobs = store.jobs()
    missing = [job for job in jobs if store.cubin(job) is None]
    if missing:
        assembler.require()

    def attempt(job: Job) -> str | None:
        try:
            store.assemble(job, assembler.require())
        except UserError as error:
            return f"{job.kernel}: {error}"
        return None

    with pool_of(max(1, arguments.jobs or len(os.sched_getaffinity(0)))) as pool:
        failures = list(filter(None, pool.map(attempt, missing)))
    assembled = len(missing) - len(failures)
    if arguments.json:
        output.print_json({"kernels": len(jobs), "assembled": assembled, "failures": failures})
    else:
        for failure in failures:
            print(failure, file=sys.stderr)
        print(f"{len(jobs)} kernels: {assembled} assembled now, {len(failures)} failed")
    return output.FAILED if failures else output.SUCCESS
