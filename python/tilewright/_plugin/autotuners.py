"""Has `@triton.autotune` compile its configs in parallel, and keep a winner for each `tw_backend=`.

Of configs that are re-tiled to the same code, only the first is timed.

Triton has no hooks for these, so we wrap three methods. They change nothing while stock Triton is selected.
"""

import contextlib
import contextvars
import functools
from collections.abc import Hashable, Sequence
from typing import Any

from triton.runtime._async_compile import AsyncCompileMode, active_mode
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

from tilewright import _settings, _versions
from tilewright._plugin.selection import selection

_BACKEND = "tw_backend"


@functools.cache
def install() -> None:
    if not _versions.triton_is_known():
        return
    run, prune, bench = Autotuner.run, Autotuner.prune_configs, Autotuner._bench

    @functools.wraps(run)
    def run_by_backend(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        # As one of the arguments that it is tuned for, the backend is in each key, in memory and on disk.
        if _BACKEND in keywords and _BACKEND not in tuner.keys:
            tuner.arg_names, tuner.keys = [*tuner.arg_names, _BACKEND], [*tuner.keys, _BACKEND]
        return run(tuner, *arguments, **keywords)

    @functools.wraps(prune)
    def prune_and_note(tuner: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """Nothing is compiled yet, since the winner may be on disk."""
        configs = prune(tuner, *arguments, **keywords)
        vars(tuner).pop("_tw_alike", None)
        if selection.is_ours and isinstance(configs, list):
            tuner._tw_untimed = configs
        return configs

    @functools.wraps(bench)
    def compile_all_and_bench(tuner: Any, /, *arguments: Any, config: Any, **keywords: Any) -> Any:
        if len(configs := vars(tuner).pop("_tw_untimed", ())) > 1 and selection.is_ours:
            if type(tuner).prune_configs is not prune_and_note:  # A subclass may have pruned further.
                configs = tuner.prune_configs(keywords)
                vars(tuner).pop("_tw_untimed", None)
            # A context of its own, because Triton's mode stays on if it is interrupted.
            tuner._tw_alike = contextvars.copy_context().run(
                _compile_all, tuner, configs, arguments, keywords
            )
        times = vars(tuner).get("_tw_alike", {}).get(id(config), [])
        if not times:
            times.append(bench(tuner, *arguments, config=config, **keywords))
        return times[0]

    run_by_backend.tw_wraps = run  # type: ignore[attr-defined]
    Autotuner.run, Autotuner.prune_configs, Autotuner._bench = (
        run_by_backend,
        prune_and_note,
        compile_all_and_bench,
    )


def _compile_all(
    tuner: Any, configs: Sequence[Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> dict[int, list[Any]]:
    """Only saves time. A config that fails here fails again when it is timed, where Triton deals with it.

    Gives, by the config's id, a place for its time, which those that are re-tiled alike share.
    """
    from tilewright._pool import Pool  # Not at the top: it loads the extension.

    threads = _settings.compile_threads()
    if threads == 1 or active_mode.get() is not None or not _honours_warmup(tuner.fn):
        return {}
    # With auto, each config's trial will ask for stock Triton's kernel too, and then finds it in the cache.
    is_auto = keywords.get(_BACKEND, selection.current()) == _settings.AUTO and not selection.on_host()
    compilers = [{}, {_BACKEND: _settings.STOCK, "tw_trial": True}] if is_auto else [{}]
    firsts = []
    # Leaving the mode waits for the tasks, but would not stop them at Ctrl-C.
    with Pool(threads) as pool, AsyncCompileMode(pool, ignore_errors=True), pool.finishing():
        for config in configs:
            with contextlib.suppress(Exception):
                chosen = dict(**keywords, **config.all_kwargs())
                if config.pre_hook:  # It may set a descriptor's block shape, which is part of its type.
                    config.pre_hook(tuner.nargs | chosen)
                kernels = [tuner.fn.run(*arguments, **chosen | each | {"warmup": True}) for each in compilers]
                firsts.append((config, kernels[0], tuner.nargs | chosen))
    return _compile_retiled(firsts, threads)


def _compile_retiled(firsts: Sequence[tuple[Any, Any, dict[str, Any]]], threads: int) -> dict[int, list[Any]]:
    from tilewright._plugin.retiled_configs import retiled_form
    from tilewright._plugin.variants import Variants
    from tilewright._pool import pool_of

    by_code: dict[Hashable, list[Any]] = {}
    by_config = {}
    with pool_of(threads) as pool:
        for config, first, named in firsts:
            with contextlib.suppress(Exception):
                kernel = first.result() if hasattr(first, "result") else first
                if config.pre_hook or (form := retiled_form(kernel, named)) is None:
                    continue
                if form.code not in by_code:
                    pool.submit(Variants(kernel.src, kernel.metadata).precompile, form.denied)
                by_config[id(config)] = by_code.setdefault(form.code, [])
    return by_config


def _honours_warmup(kernel: Any) -> bool:
    """Another library's wrapper might launch the kernel all the same."""
    while type(kernel) is Heuristics:
        kernel = kernel.fn
    return isinstance(kernel, JITFunction)
