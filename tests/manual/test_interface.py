"""The public interface is pinned, and documented."""

import re
from pathlib import Path

import public_interface
from pages import PAGES

from tilewright import _C

MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def undocumented(names):
    return sorted(name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", MANUAL))


def test_the_interface_is_the_listed_one():
    listed = set(Path(__file__).with_name("interface.txt").read_text().splitlines())
    found = set(public_interface.listing())
    assert sorted(listed - found) == [], "Users rely on these. Keep them working."
    assert sorted(found - listed) == [], public_interface.__doc__


def test_every_variable_and_option_is_documented():
    assert undocumented(public_interface.variables() | public_interface.options()) == []


def test_every_command_and_flag_is_documented():
    commands = public_interface.commands()
    assert undocumented(f"tilewright {name}" for name in commands) == []
    # One sentence covers the flags that stand for options.
    names = [option.removeprefix("tw_").replace("_", "-") for option in public_interface.options()]
    covered = {prefix + name for name in names for prefix in ("--", "--no-")}
    spellings = [action.option_strings for parser in commands.values() for action in parser._actions]
    assert [flags for flags in spellings if flags and set(undocumented(flags)) - covered == set(flags)] == []


def test_the_manual_names_no_variable_that_does_not_exist():
    in_c = {"TILEWRIGHT_SIM", *re.findall(r"\bTILEWRIGHT_[A-Z_]+", _C.launcher_statuses())}
    named = set(re.findall(r"\bTILEWRIGHT_[A-Z_]+", MANUAL)) - in_c
    assert named - public_interface.variables() - public_interface.INTERNAL == set()
