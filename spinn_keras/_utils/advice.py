"""Messages that name arguments, which each interface spells in its own way."""

from collections.abc import Callable
from typing import NamedTuple, Self


class Argument(NamedTuple):
    """An argument that a message names, with the value to give it, if the message knows one."""

    name: str
    value: str | list[str] | bool | None = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value!r}`"


class Advice(str):
    """A message for an error, a warning or a note. It reads as it should for a caller in Python.

    Extend one with `Advice(earlier, more)`: adding or formatting gives plain text.
    """

    parts: tuple[str | Argument, ...]

    def __new__(cls, *parts: str | Argument) -> Self:
        advice = super().__new__(cls, "".join(map(str, parts)))
        advice.parts = parts
        return advice


def worded(message: object, spell: Callable[[Argument], str]) -> str:
    """The text of a message, or of its error or warning, with each argument as `spell` has it."""
    if isinstance(message, Argument):
        return spell(message)
    if isinstance(message, Advice):
        return "".join(worded(part, spell) for part in message.parts)
    if isinstance(message, Exception) and message.args and isinstance(message.args[0], Advice):
        return worded(message.args[0], spell)
    return str(message)
