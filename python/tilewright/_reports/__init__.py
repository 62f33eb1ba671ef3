"""Results as versioned JSON, CSV, a web page and terminal output.

A command builds a `Report` of tables and plots, from raw strings: each writer keeps text from being read as
markup, a formula or a terminal's escape sequence.
"""

from tilewright._reports.model import Bars, Cell, Column, Lines, Report, Section, Series, Table
from tilewright._reports.page import save_html
from tilewright._reports.plots import save_svg
from tilewright._reports.sheet import save_csv
from tilewright._reports.stored import check_writable, load_json, plain, save_json
from tilewright._reports.terminal import show

__all__ = [
    "Bars",
    "Cell",
    "Column",
    "Lines",
    "Report",
    "Section",
    "Series",
    "Table",
    "check_writable",
    "load_json",
    "plain",
    "save_csv",
    "save_html",
    "save_json",
    "save_svg",
    "show",
]
