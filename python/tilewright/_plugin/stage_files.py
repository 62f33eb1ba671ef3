"""The files of one compilation in Triton's folders for dumps and for overrides.

Both hold NAME.STAGE in a folder named after the kernel's source, so that a dumped file can be copied across,
edited and used. A variant's files lie beside the kernel's own, as NAME.without-ASSUMPTIONS.STAGE.
"""

import hashlib
import os
import re
import subprocess
import warnings
from typing import Any, TypeVar

from triton import knobs
from triton.compiler.compiler import IRSource
from triton.runtime.cache import get_dump_manager, get_override_manager
from triton.tools.disasm import get_sass

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._files import display, read_bytes

STAGES = ("ttir", "prepared", "tir", "cuda", "tileIR", "glir", "ttgir", "llir", "ptx", "cubin")
"""Of all backends and of stock Triton, each before those that are made from it."""
STOCK_STAGES = ("ttir", "glir", "ttgir", "llir", "ptx", "cubin")
_BEFORE_VARIANTS = ("ttir", "prepared")
_LONGEST_NAME = 150  # As Triton cuts it.

Product = TypeVar("Product", str, bytes)


class StageFiles:
    """It is also Triton's manager of dumps and of overrides for the compilation: see `put` and `get_file`."""

    def __init__(self, source: Any, options: Any) -> None:
        self.options = options
        self.ours: set[str] = set()
        """The stages that we dump and override ourselves, or not at all. Triton does the others."""
        first = getattr(source, "first_variant", None)
        self.source_key: str = first.tw_source_key if first else source.hash()
        self._name: str = source.name[:_LONGEST_NAME]
        self._stem = self._name + _variant_label(getattr(options, "tw_denied", ""))

        # Triton runs no stage up to the one that a file was given in.
        stages = STAGES[STAGES.index(source.ext) + 1 if isinstance(source, IRSource) else 1 if first else 0 :]
        if getattr(options, "tw_backend", _settings.STOCK) == _settings.STOCK:
            stages = tuple(stage for stage in stages if stage in STOCK_STAGES)
        self.overrides = self._find(stages, None if first else options.ir_override)
        """The path of each stage that has one."""
        self._contents = {stage: read_bytes(path) for stage, path in self.overrides.items()}
        self._edited: str | None = None
        inherited = set(first.tw_overridden if first else ()).intersection(_BEFORE_VARIANTS)
        self.overridden = [stage for stage in STAGES if stage in self.overrides or stage in inherited]

    @property
    def digest(self) -> str:
        """Gives each set of overrides its own entry in the cache. Empty if there are none."""
        return "".join(f"-{hashlib.sha256(data).hexdigest()}" for data in self._contents.values())

    def get_file(self, filename: str) -> str | None:
        stage = filename.removeprefix(f"{self._name}.")
        return None if stage in self.ours else self.overrides.get(stage)

    def put(self, data: object, filename: str) -> None:
        if (stage := filename.removeprefix(f"{self._name}.")) not in self.ours:
            self.dump(stage, data)

    def edited(self, stage: str, ours: Product) -> Product | None:
        """What overrides `stage`, unless that is what we made anyway, as in a dump that was copied whole."""
        if (data := self._contents.get(stage)) is None:
            return None
        theirs = self._decode(stage, data) if isinstance(ours, str) else data
        if theirs == ours:
            return None
        path = display(self.overrides[stage])
        if self._edited is not None:
            warnings.warn(
                f"{path} takes the place of what {self._stem}.{self._edited} compiles to. "
                "Keep only the stage that you edit",
                stacklevel=1,
            )
        self._edited = stage
        if stage != "ttir":  # Triton announces that one.
            print(f"\nOverriding kernel with file {path}")
        return theirs

    def check_stages(self, stages: tuple[str, ...], compiler: str) -> None:
        """An override is never passed over in silence. `stages` are those that `compiler` has."""
        for stage in self.overrides:
            if stage not in stages:
                raise self.refusal(f"{compiler} has no such stage. Delete the file", stage)

    def refusal(self, reason: object, stage: str | None = None) -> UserError:
        """By default, of the file that was taken last."""
        path = self.overrides[stage or self._edited or ""]
        return UserError(f"{display(path)} cannot override {self._name}: {reason}")

    def dump(self, stage: str, data: object) -> None:
        if not knobs.compilation.dump_ir:
            return
        try:
            get_dump_manager(self.source_key).put(data, f"{self._stem}.{stage}")
        except OSError as error:
            raise UserError(
                f"TRITON_KERNEL_DUMP: cannot write to {knobs.cache.dump_dir}: {error.strerror}"
            ) from None

    def dump_cubin(self, cubin: bytes) -> None:
        if not knobs.compilation.dump_ir:
            return
        self.dump("cubin", cubin)
        try:
            self.dump("sass", get_sass(cubin))
        except (RuntimeError, subprocess.CalledProcessError) as error:
            warnings.warn(f"Triton's cuobjdump gave no SASS for {self._name}: {error}", stacklevel=1)

    def _find(self, stages: tuple[str, ...], named: str | None) -> dict[str, str]:
        if not knobs.compilation.override:  # With it, Triton ignores the option ir_override.
            if not (named and os.path.exists(named)):
                return {}
            return {stage: named for stage in stages if named.endswith(f".{stage}")}
        folder = get_override_manager(self.source_key)
        return {stage: path for stage in stages if (path := folder.get_file(f"{self._stem}.{stage}"))}

    def _decode(self, stage: str, data: bytes) -> str:
        try:
            return data.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError as error:
            raise self.refusal(f"it is not UTF-8: {error}", stage) from None


def _variant_label(denied: str) -> str:
    label = re.sub(r"\W+", "-", denied)
    if len(label) > 40:  # A file's name has at most 255 bytes.
        label = f"{label[:31]}-{hashlib.sha256(denied.encode()).hexdigest()[:8]}"
    return f".without-{label}" if denied else ""
