"""Gets a module out of Triton's MLIR in the form that our reader takes."""

from typing import Any

from triton._C.libtriton import ir, passes

from tilewright._errors import InternalError


def clean_up(module: Any) -> Any:
    """Runs only MLIR's generic passes: Triton's own would erase structure that we use, or change results."""
    manager = ir.pass_manager(module.context)
    manager.enable_debug()
    passes.common.add_inliner(manager)
    passes.common.add_canonicalizer(manager)
    passes.common.add_cse(manager)
    passes.common.add_symbol_dce(manager)
    manager.run(module, "tilewright_clean_up")
    return module


def generic_text(module: Any) -> str:
    """The module in MLIR's generic form, in which one grammar covers every op."""
    # No binding offers that form, but MLIR falls back on it for a module that fails verification.
    function = module.get_function(module.get_entry_func_name())
    builder = ir.builder(module.context)
    function.set_attr("sym_visibility", builder.get_string_attr("tilewright_entry"))
    try:
        text: str = module.str()
    finally:
        function.set_attr("sym_visibility", builder.get_string_attr("public"))
    if '"builtin.module"()' not in text:
        raise InternalError("this version of Triton did not print its IR in generic form")
    return text.replace('sym_visibility = "tilewright_entry"', 'sym_visibility = "public"', 1)
