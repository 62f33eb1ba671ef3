"""TILEWRIGHT_OPTIONS: options for every kernel of a process, or for kernels by name.

tw_persistent=False; matmul*, attention: tw_backend=triton; triton_red_*: tw_chunk=False, tw_tma=False
"""

import dataclasses
import fnmatch
import functools
from collections.abc import Mapping
from typing import Any

from triton.compiler import ASTSource

from tilewright import _settings
from tilewright._errors import UserError
from tilewright._plugin.option_names import SWITCHES, USER_OPTIONS
from tilewright._plugin.patches import OPTIONS_BY_NAME

_VARIABLE = "TILEWRIGHT_OPTIONS"
_WORDS = {"true": True, "1": True, "false": False, "0": False, "none": None}


@dataclasses.dataclass(frozen=True)
class Rule:
    patterns: tuple[str, ...]
    """Of kernels' names, as in the shell. Without any, it is for all kernels."""
    options: Mapping[str, Any]

    def covers(self, kernel: str | None) -> bool:
        if not self.patterns:
            return True
        return kernel is not None and any(fnmatch.fnmatchcase(kernel, each) for each in self.patterns)


def rules() -> tuple[Rule, ...]:
    return _parse(_settings.option_rules())


def apply(given: dict[str, Any]) -> dict[str, Any]:
    """Fills in the options that the launch left open.

    Triton parses options without the kernel's name, and then parses the result again with it. In between,
    `tw_open` keeps the names that the launch left open. After that none is, so that variants and trials
    keep their kernel's options.
    """
    if not (found := rules()) or given.get("tw_trial"):
        return given
    if by_name := any(rule.patterns for rule in found):
        OPTIONS_BY_NAME.require()
        install()
    kernel, open_names = given.get("tw_kernel"), given.get("tw_open")
    if open_names is None:
        open_names = ",".join(name for name in USER_OPTIONS if given.get(name) is None)
    chosen = {name: value for rule in found if rule.covers(kernel) for name, value in rule.options.items()}
    chosen = {name: value for name, value in chosen.items() if name in open_names.split(",")}
    if "tw_backend" in chosen:
        chosen["tw_auto"] = False
    return given | chosen | {"tw_open": open_names if by_name and kernel is None else ""}


@functools.cache
def install() -> None:
    """Has a source give its name, among the options that `triton.compile` asks it for."""

    def with_name(original: Any, source: ASTSource) -> Any:
        return dict(original(source), tw_kernel=source.name) if _settings.option_rules() else original(source)

    if not OPTIONS_BY_NAME.why_off():
        OPTIONS_BY_NAME.wrap("parse_options", with_name)


@functools.cache
def _parse(text: str) -> tuple[Rule, ...]:
    return tuple(_parse_rule(rule) for rule in map(str.strip, text.replace("\n", ";").split(";")) if rule)


def _parse_rule(text: str) -> Rule:
    names, has_names, settings = text.rpartition(":")
    patterns = tuple(name.strip() for name in names.split(",")) if has_names else ()
    if not all(patterns):
        raise UserError(f"{_VARIABLE}: {text!r} lacks a kernel's name before a comma or its colon")
    return Rule(patterns, dict(map(_parse_option, settings.split(","))))


def _parse_option(text: str) -> tuple[str, Any]:
    name, has_value, value = (part.strip() for part in text.partition("="))
    if name not in USER_OPTIONS:
        valid = ", ".join(sorted(USER_OPTIONS))
        raise UserError(f"{_VARIABLE}: there is no option {name!r}. Use one of: {valid}")
    if not has_value:
        raise UserError(f"{_VARIABLE}: {name} has no value. Write it like `kernel_name: {name}=VALUE`")
    if name in SWITCHES:
        if value.lower() not in _WORDS:
            raise UserError(f"{_VARIABLE}: {name} must be None, False or True, not {value!r}")
        return name, _WORDS[value.lower()]
    if name == "tw_backend":
        return name, _settings.check_backend(value, f"{_VARIABLE}: {name}")
    if not (value.isascii() and value.isdecimal()):
        raise UserError(f"{_VARIABLE}: {name} must be a whole number, not {value!r}")
    return name, int(value)
