"""Failures that the user can mend."""

from collections.abc import Sequence


class UserError(Exception):
    """The message names the file or value and the way out. Commands print it without a traceback."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
