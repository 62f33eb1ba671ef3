"""The same kernel, compiled by another backend or with another plan."""

import dataclasses
import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import Language
from triton.compiler import ASTSource
from triton.runtime.errors import OutOfResources

from tilewright import _C, _settings
from tilewright._errors import UnsupportedError, UserError
from tilewright._plugin.checked_cache import CheckedCache
from tilewright._plugin.options import Options
from tilewright._pool import pool_of
from tilewright._techniques import TECHNIQUES
from tilewright._trials.launch import Launch

_NEVER_FASTER = (("wgmma", False),)


@dataclasses.dataclass(frozen=True)
class Recipe:
    backend: str
    plan: tuple[tuple[str, bool], ...] = ()
    """The techniques that it forces or forbids."""

    def __str__(self) -> str:
        return " ".join([self.backend, *(f"tw_{name}={value}" for name, value in self.plan)])


@dataclasses.dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    launcher: Callable[..., None]
    function: Any
    kernel: Any = None
    """None for the kernel that Triton was asked for, which Triton holds."""

    def run(self, launch: Launch) -> None:
        packed = self.kernel and self.kernel.packed_metadata
        self.launcher(*launch.grid, launch.stream, self.function, packed, None, None, None, *launch.values)


class TextSource(ASTSource):
    """A kernel without its Python, as the IR that Triton's front end made of it."""

    def __init__(self, name: str, text: str, signature: Mapping[Any, Any], original: Any = None) -> None:
        self.fn: Any = getattr(original, "fn", None)
        self.name = name
        self.signature = signature
        self.constants = getattr(original, "constants", {})
        self.attrs = getattr(original, "attrs", {})
        self.language = Language.TRITON
        self.ext = "ttir"
        self.text = text

    def hash(self) -> str:
        return hashlib.sha256(f"{self.signature}{self.text}".encode()).hexdigest()

    def make_ir(self, *arguments: Any) -> Any:
        with tempfile.NamedTemporaryFile("w", suffix=".ttir") as file:
            file.write(self.text)
            file.flush()
            module = ir.parse_mlir_module(file.name, arguments[-1])
        module.context = arguments[-1]
        return module


class Candidates:
    """Those of one compiled kernel. Each is compiled at most once."""

    def __init__(self, source: Any, metadata: Any, launcher: Callable[..., None], function: Any) -> None:
        self.source = source
        self.metadata = metadata
        self.name: str = source.name.removeprefix("@")
        self.first = Candidate(Recipe(metadata.tw_backend), launcher, function)
        self.ir: str = function.binary.decode() if metadata.tw_backend == "cpu" else metadata.tw_prepared
        self.is_complete = not getattr(metadata, "tw_overridden", None)
        """False if a candidate is overridden, or failed for a passing reason, such as a missing cubin."""
        self._made: dict[Recipe, Candidate | str] = {self.first.recipe: self.first}

    def get(self, recipes: Sequence[Recipe]) -> dict[Recipe, Candidate | str]:
        """Each one loaded, or why it cannot be had."""
        missing = [recipe for recipe in recipes if recipe not in self._made]
        with pool_of(_settings.compile_threads()) as pool:
            compiling = {recipe: pool.submit(self.compile, recipe) for recipe in missing}
            for recipe, future in compiling.items():
                # Raised here, it would tie this frame and the trial's into a cycle, with all the copies.
                if isinstance(failure := future.exception(), Exception):
                    self._made[recipe] = self.failure(failure)
                    continue
                try:
                    kernel = future.result()
                    self._made[recipe] = _load(recipe, kernel)
                    self.is_complete &= not getattr(kernel.metadata, "tw_overridden", None)
                except Exception as error:  # Stock Triton raises errors of every kind.
                    self._made[recipe] = self.failure(error)
        return {recipe: self._made[recipe] for recipe in recipes}

    def failure(self, error: Exception) -> str:
        """Notes that a candidate raised this, and gives it in a line."""
        self.is_complete &= isinstance(error, UnsupportedError | OutOfResources)
        return (str(error).strip() or type(error).__name__).splitlines()[0][:300]

    def other_plans(self) -> list[Recipe]:
        """The planner's choice with one decision reversed, wherever that gives other code."""
        options = Options.of(self.metadata)

        def code(plan: tuple[tuple[str, bool], ...]) -> str | None:
            try:
                native = dataclasses.replace(options, **_as_options(plan)).native()
                program = _C.compile_native(self.ir, "<tile IR>", native)
            except (UserError, OutOfResources):
                return None
            return f"{program.cuda}{program.plan}"

        free = [name for name in TECHNIQUES if getattr(options, f"tw_{name}") is None]
        changes = [(name, value) for value in (False, True) for name in free]
        plans = [(), *((change,) for change in changes if change not in _NEVER_FASTER)]
        distinct: dict[str | None, tuple[tuple[str, bool], ...]] = {None: ()}
        with pool_of(_settings.compile_threads()) as pool:
            for plan, made in zip(plans, pool.map(code, plans), strict=True):
                distinct.setdefault(made, plan)
        return [Recipe(self.first.recipe.backend, plan) for plan in distinct.values() if plan]

    def front_end_ir(self) -> str:
        if hasattr(self.source, "path"):
            return Path(self.source.path).read_text()
        path = CheckedCache(self.metadata.hash).get_file(f"{self.source.name[:150]}.source")
        if path is None:
            raise UserError(f"the IR of {self.name} is no longer in Triton's cache")
        return Path(path).read_text()

    def compile(self, recipe: Recipe) -> Any:
        source = self.source
        # A kernel from a file has no Python, and one from Inductor's workers has lost it.
        if not isinstance(source, TextSource) and getattr(getattr(source, "fn", None), "fn", None) is None:
            source = TextSource(self.name, self.front_end_ir(), source.signature, source)
        options = dataclasses.replace(
            Options.of(self.metadata),
            tw_backend=recipe.backend,
            tw_auto=False,
            tw_trial=True,
            **_as_options(recipe.plan),
        )
        return triton.compile(source, target=self.metadata.target, options=vars(options))


def _as_options(plan: tuple[tuple[str, bool], ...]) -> dict[str, Any]:
    return {f"tw_{name}": value for name, value in plan}


def _is_tile(kernel: Any) -> bool:
    """While a kernel is only recorded, other code stands in for it."""
    try:
        return bool(_C.read_cubin(kernel.kernel, kernel.name)["execution_model"] == "tile")
    except UserError:
        return False


def _load(recipe: Recipe, kernel: Any) -> Candidate:
    if kernel.metadata.tw_backend != recipe.backend:
        raise UnsupportedError(kernel.metadata.tw_stock_reason)
    if recipe.backend == "tileir" and _settings.flag("TILEWRIGHT_TILE_RECORD") and not _is_tile(kernel):
        raise UserError(
            f"it is only recorded. Run: tilewright assemble {os.environ['TILEWRIGHT_TILE_STORE']}"
        )
    kernel._init_handles()
    return Candidate(recipe, kernel.run, kernel.function, kernel)
