"""The things that a transcript shows. They are values, so each is drawn once for a width."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Entry:
    key: str
    """The same for as long as the entry is shown, however it changes."""
    folds: ClassVar[bool] = False


@dataclass(frozen=True)
class Said(Entry):
    text: str
    speaker: str = ""
    """Empty for the guardian."""
    waits: bool = False
    """Whether it is accepted, but not in the journal yet."""


@dataclass(frozen=True)
class Reply(Entry):
    text: str


@dataclass(frozen=True)
class Aside(Entry):
    """Text that is shown by its title until someone opens it."""

    title: str
    text: str
    folds = True


@dataclass(frozen=True)
class Call(Entry):
    name: str
    arguments: str
    output: str | None = None
    failed: bool = False
    folds = True


@dataclass(frozen=True)
class Note(Entry):
    text: str
    style: str = "dim"


@dataclass(frozen=True)
class Approval(Entry):
    name: str
    arguments: str
    why: str
    replaces: str | None = None
    """What the file holds that the call would overwrite, if that is known."""


@dataclass(frozen=True)
class Question(Entry):
    text: str
    choices: tuple[str, ...]
