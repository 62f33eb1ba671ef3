"""A launch in one zip file, which needs nothing of the program that made it.

launch.json    the backends, options, grid and arguments
kernel.ttir    what Triton's front end made of the kernel
region-N.bin   a storage before the launch, with zeros wherever it holds no element of an argument
"""

import dataclasses
import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._files import display
from tilewright._older_ttir import respell
from tilewright._plugin.options import Options
from tilewright._trials.candidates import Candidate, Candidates, TextSource
from tilewright._trials.conceal import conceal
from tilewright._trials.copies import bytes_like
from tilewright._trials.launch import Argument, Launch
from tilewright._trials.trial import Trial

FORMAT = 1
_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "launch_pdl")
_NOT_THE_USERS = ("tw_backend", "tw_auto", "tw_trial", "tw_denied")


def write(trial: Trial, candidates: Candidates, reference: Candidate) -> Path:
    def described(argument: Argument) -> dict[str, Any]:
        fields: dict[str, Any] = {"name": argument.name, "type": argument.kind}
        if argument.pointer is None:
            return fields | {"value": argument.value}
        for number, region in enumerate(trial.regions):
            if 0 <= (offset := argument.pointer.data_ptr() - region.work.data_ptr()) < len(region.work):
                fields |= {"region": number, "offset": offset}
        if argument.is_descriptor:
            fields["descriptor"] = {
                name: each for name, each in vars(argument.value).items() if name != "base"
            }
        return fields

    options = vars(Options.of(candidates.metadata))
    ours = [name for name in options if name.startswith("tw_") and name not in _NOT_THE_USERS]
    launch = {
        "format": FORMAT,
        "triton": triton.__version__,
        "kernel": candidates.name,
        "backend": candidates.first.recipe.backend,
        "reference": reference.recipe.backend,
        "options": {name: options[name] for name in (*_OPTIONS, *ours) if options[name] is not None},
        "grid": trial.launch.grid,
        "regions": [{"misalignment": region.begin % 256} for region in trial.regions],
        "arguments": [described(argument) for argument in trial.launch.arguments()],
    }
    folder = _settings.reproducer_folder()
    os.makedirs(folder, exist_ok=True)
    handle, path = tempfile.mkstemp(".zip", f"{candidates.name[:150]}-", folder)
    try:
        with open(handle, "wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("launch.json", json.dumps(launch, indent=1))
            archive.writestr("kernel.ttir", candidates.front_end_ir())
            for number, region in enumerate(trial.regions):
                conceal(region)
                archive.writestr(f"region-{number}.bin", region.before.cpu().numpy().data)
    except BaseException:
        os.unlink(path)
        raise
    return Path(path)


@dataclasses.dataclass(frozen=True)
class Reproducer:
    backend: str
    reference: str
    source: TextSource
    options: dict[str, Any]
    grid: tuple[int, int, int]
    regions: list[tuple[int, bytearray]]
    arguments: list[dict[str, Any]]
    triton_version: str | None
    """Of the Triton that wrote the kernel, if the file says."""

    def launch(self, device: torch.device, stream: int | None) -> Launch:
        regions = [
            bytes_like(misalignment, len(data), device).copy_(torch.frombuffer(data, dtype=torch.uint8))
            for misalignment, data in self.regions
        ]

        def value_of(argument: dict[str, Any]) -> Any:
            if "value" in argument:
                return argument["value"]
            pointer = torch.empty(0, device=device)
            if "region" in argument:
                pointer = regions[argument["region"]][argument["offset"] :]
            if "descriptor" not in argument:
                return pointer
            descriptor = object.__new__(TensorDescriptor)  # Its checks want a tensor of the true type.
            vars(descriptor).update(argument["descriptor"], base=pointer)
            return descriptor

        names, kinds = ([argument[field] for argument in self.arguments] for field in ("name", "type"))
        return Launch(names, kinds, self.grid, stream, [value_of(argument) for argument in self.arguments])


def read(path: str) -> Reproducer:
    name = display(path)
    try:
        with zipfile.ZipFile(path) as archive:
            launch = json.loads(archive.read("launch.json"))
            if launch["format"] != FORMAT:
                raise UserError(f"{name} has format {launch['format']}, and this Tilewright reads {FORMAT}")
            return _parse(launch, archive)
    except OSError as error:
        raise UserError(f"cannot read {name}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{name} is no whole reproducer of TILEWRIGHT_VERIFY: {error}") from None


def _parse(launch: dict[str, Any], archive: zipfile.ZipFile) -> Reproducer:
    regions = [
        (int(region["misalignment"]), bytearray(archive.read(f"region-{number}.bin")))
        for number, region in enumerate(launch["regions"])
    ]
    for argument in launch["arguments"]:
        if "region" in argument and not 0 <= argument["offset"] < len(regions[argument["region"]][1]):
            raise ValueError(f"{argument['name']} points outside its region")
    # The file may come from anyone, so it cannot pass flags to ptxas or name other files.
    options = dict(launch["options"])
    if unknown := [name for name in options if name not in _OPTIONS and not name.startswith("tw_")]:
        raise ValueError(f"it has the option {unknown[0]}")
    signature = dict(enumerate(str(argument["type"]) for argument in launch["arguments"]))
    x, y, z = map(int, launch["grid"])
    return Reproducer(
        _settings.check_backend(launch["backend"], "its backend"),
        _settings.check_backend(launch["reference"], "its reference"),
        TextSource(Path(launch["kernel"]).name, respell(archive.read("kernel.ttir").decode()), signature),
        options,
        (x, y, z),
        regions,
        launch["arguments"],
        launch.get("triton"),
    )
