"""What every command's output has in common."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tilewright._errors import UserError

SUCCESS, FAILED, BAD_INPUT = 0, 1, 2
JSON_FORMAT = 1


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps({"format": JSON_FORMAT, **result}, indent=2))


def write(product: str | bytes, file: str) -> None:
    """`file` is "-" for standard output."""
    data = product.encode() if isinstance(product, str) else product
    if file == "-":
        sys.stdout.buffer.write(data)
        return
    try:
        Path(file).write_bytes(data)
    except OSError as error:
        raise UserError(f"cannot write to {file}: {error.strerror}") from None
