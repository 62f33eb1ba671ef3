"""Every name that we replace in another library, with the probes that must pass first.

A feature is on only if all of its names pass. `tilewright doctor` prints this table.
"""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from tilewright._errors import UserError
from tilewright._plugin.probes import (
    Probe,
    exists,
    find,
    if_present,
    is_a,
    is_built,
    is_cached,
    is_tritons,
    takes,
    used_by,
    was_tested,
)


@dataclasses.dataclass(frozen=True, eq=False)
class Feature:
    title: str
    without: str
    """What happens while it is off."""
    names: Mapping[str, tuple[Probe, ...]]

    @functools.cached_property
    def complaints(self) -> dict[str, str]:
        """By name. It imports their modules, and is settled before any of them is replaced."""
        found = {name: _complaint(name, probes) for name, probes in self.names.items()}
        return {name: complaint for name, complaint in found.items() if complaint}

    def why_off(self) -> str | None:
        if not self.complaints:
            return None
        name, complaint = next(iter(self.complaints.items()))
        return f"Tilewright cannot replace {dotted(name)}: {complaint}. {self.without}"

    @functools.cached_property
    def is_on(self) -> bool:
        """Says so, once, if it is not."""
        if reason := self.why_off():
            warnings.warn(reason, stacklevel=1)
        return reason is None

    def require(self) -> None:
        if reason := self.why_off():
            raise UserError(reason)

    def wrap(self, name: str, wrapper: Callable[..., Any]) -> None:
        """Makes the function that ends in `name` call `wrapper`, with the original as a first argument."""
        (full,) = (each for each in self.names if each.endswith((f".{name}", f":{name}")))
        owner = find(full.removesuffix(name))
        original = getattr(owner, name)

        @functools.wraps(original)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        setattr(
            owner, name, staticmethod(wrapped) if isinstance(vars(owner)[name], staticmethod) else wrapped
        )


def dotted(name: str) -> str:
    return name.replace(":", ".")


def _complaint(name: str, probes: tuple[Probe, ...]) -> str | None:
    try:
        return next(filter(None, (probe(name) for probe in probes)), None)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        return str(error)


_JIT = "triton.runtime.jit:JITFunction"
_TUNER = "triton.runtime.autotuner:Autotuner"
_COMPILER = "triton.compiler.compiler"
_DRIVERS = "triton.runtime.driver:DriverConfig"
_INDUCTOR = "torch._inductor.runtime.triton_heuristics:CachingAutotuner"
_BY_COMPILE = used_by(f"{_COMPILER}:compile")
_BY_PRECOMPILE = used_by(f"{_INDUCTOR}._precompile_config")

BACKENDS = Feature(
    "backends",
    "No kernel can be compiled",
    {"triton.backends:backends": (is_a(dict), used_by(f"{_COMPILER}:make_backend"))},
)
BLOCKS = Feature(
    "blocks",
    "`with tilewright.backend(...)` is an error. TILEWRIGHT still selects a backend",
    {
        f"{_JIT}.device_caches": (used_by(f"{_JIT}.__init__"),),
        f"{_TUNER}.cache": (used_by(f"{_TUNER}.__init__"),),
        f"{_COMPILER}:CompiledKernel.__del__": (if_present(takes("self")),),
        "triton.runtime.driver:driver._active": (exists, used_by(f"{_DRIVERS}.active")),
        "triton.runtime.driver:driver._default": (exists, used_by(f"{_DRIVERS}.default")),
        "torch.utils._triton:triton_backend": (takes(), is_cached),
        "torch.utils._triton:triton_hash_with_backend": (takes(), is_cached),
    },
)
QUICK_LAUNCHES = Feature(
    "quick launches",
    "Every launch takes Triton's own path, which is slower",
    {
        "triton.runtime.jit:KernelInterface.__getitem__": (is_built, was_tested, is_tritons),
        f"{_JIT}.run": (is_built, was_tested, is_tritons),
        f"{_TUNER}.run": (is_built, was_tested, is_tritons),
        "triton.runtime.jit:ConstexprFunction.__call__": (is_built, was_tested, is_tritons),
    },
)
AUTOTUNERS = Feature(
    "autotuners",
    "An autotuner compiles its configs one at a time, and keeps one winner whatever tw_backend= says",
    {
        f"{_TUNER}.run": (was_tested, exists),
        f"{_TUNER}.prune_configs": (takes("self", "kwargs"),),
        f"{_TUNER}._bench": (takes("self", "args", "config"),),
    },
)
CHECKED_CACHE = Feature(
    "checked cache",
    "Damage to Triton's cache goes unnoticed, and dumps and overrides are errors",
    {
        f"{_COMPILER}:get_cache_key": (takes("src", "backend", "backend_options", "env_vars"), _BY_COMPILE),
        f"{_COMPILER}:get_cache_manager": (takes("key"), _BY_COMPILE),
        f"{_COMPILER}:get_dump_manager": (takes("key"), _BY_COMPILE),
        f"{_COMPILER}:get_override_manager": (takes("key"), _BY_COMPILE),
    },
)
OPTIONS_BY_NAME = Feature(
    "options by name",
    "A rule of TILEWRIGHT_OPTIONS that names kernels is an error",
    {f"{_COMPILER}:ASTSource.parse_options": (takes("self"), _BY_COMPILE)},
)
INDUCTOR_LOG = Feature(
    "Inductor's log",
    "The log lacks the stock kernels that Inductor launches by itself",
    {
        "torch._C:_StaticCudaLauncher": (
            if_present(
                lambda name: exists(f"{name}._load_kernel"), lambda name: exists(f"{name}._launch_kernel")
            ),
        ),
        "torch._C:_FastCudaLauncher": (if_present(is_a(type)),),
    },
)
INDUCTOR_KEYS = Feature(
    "Inductor's keys",
    "Inductor's caches are off, since they could replay another backend's code",
    {
        "torch._inductor.codecache:CacheBase.get_system": (
            takes(),
            used_by("torch._inductor.codecache:FxGraphHashDetails.__init__"),
        ),
    },
)
INDUCTOR_COMPILES = Feature(
    "Inductor's options",
    "Under torch.compile, tw_ options are errors, and so are cpp_wrapper and AOTInductor",
    {
        f"{_INDUCTOR}._create_compile_meta": (takes("self", "cfg"), _BY_PRECOMPILE),
        f"{_INDUCTOR}._create_compile_options": (takes("self", "cfg", "compile_meta"), _BY_PRECOMPILE),
        f"{_INDUCTOR}.save_gpu_kernel": (takes("self", "stream", "launcher"),),
    },
)
INDUCTOR_LAUNCHES = Feature(
    "launch options",
    "Under torch.compile, a launch's tw_ options may be lost. Use a Config or TILEWRIGHT_OPTIONS",
    {
        "torch._inductor.codegen.wrapper:PythonWrapperCodegen.define_user_defined_triton_kernel": (
            takes("self", "kernel", "configs", "kwargs"),
        ),
    },
)
VLLM_KEYS = Feature(
    "vLLM's keys",
    "vLLM's cache of compiled graphs is off, since it could replay another backend's code",
    {"vllm.envs:compile_factors": (takes(),)},
)
HELION_KEYS = Feature(
    "Helion's keys",
    "Helion may use a config that was tuned for another backend. Set HELION_CACHE_DIR for each",
    {"helion.runtime.kernel:BoundKernel.extra_cache_key": (takes("self"),)},
)

FEATURES = tuple(value for value in tuple(globals().values()) if isinstance(value, Feature))
