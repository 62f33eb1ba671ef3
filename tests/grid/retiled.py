"""Launches a re-tiled kernel on the CPU executor, which is far quicker than the simulator."""

import tilewright
from tilewright import _C
from tilewright._plugin.launcher import ON_HOST, signature_of


class Retiled(_C.Launcher):
    """`steps` asks for a tiling whatever its price. Without, the launch selects one."""

    def __init__(self, kernel, grid, *arguments, steps=None, **keywords):
        options = {name[3:]: keywords.pop(name) for name in list(keywords) if name.startswith("tw_")}
        with tilewright.backend("cpu"):
            compiled = kernel.warmup(*arguments, grid=grid, **keywords)
        super().__init__(signature_of(compiled.src), ON_HOST)
        self.prepared, self.options = compiled.asm["tir"], options
        self.asked = {f"own-tiles:{steps}"} if steps else set()
        self.grid = (*grid, 1, 1)[:3]
        self.values = tuple(kernel.signature.bind(*arguments, **keywords).arguments.values())
        self.signature = signature_of(compiled.src)
        self.program = None

    def compile(self, denied, compiler=_C.retile):
        options = _C.NativeOptions()
        options.denied = self.asked | denied
        for name, value in self.options.items():
            setattr(options, name, value)
        self.program = compiler(self.prepared, "<tile IR>", options)
        return self.program

    def load_variant(self, denied, _function):
        program = self.compile(set(filter(None, denied.split(","))))
        return _C.Variant.on_cpu_with_guards(program.ir, program.plan)

    def run(self):
        self(*self.grid, *[None] * 6, *self.values)
        return self

    def select(self, compiler=_C.retile):
        """Finds the launch's variant, and runs nothing."""
        denied = set()
        while failed := _C.GuardCheck(self.compile(denied, compiler).plan, self.signature).failed(
            self.grid, self.values
        ):
            denied |= {guard["assumption"] for guard in failed}
        return self

    @property
    def said(self):
        return "\n".join(remark["text"] for remark in self.program.remarks if remark["topic"] == "tiles")

    @property
    def is_retiled(self):
        return bool(self.program.plan["grid"])
