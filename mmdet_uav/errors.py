"""Failures that the user can mend."""

import importlib
from collections.abc import Sequence
from types import ModuleType


class UserError(Exception):
    """The message names the file or value and the way out. Commands print it without a traceback."""


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """A module that one of the package's optional extras brings."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is not installed. In the checkout, run: pip install '.[{extra}]'") from error
