"""Faults that the user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

SHOWN = 30


class UserError(Exception):
    """One line per problem, each naming the place and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        more = len(self.problems) - SHOWN
        return "\n".join([*self.problems[:SHOWN], *([f"... and {more} more"] if more > 0 else [])])

    def report(self) -> str:
        return "\n".join(f"error: {line}" for line in str(self).split("\n"))


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise UserError(*problems)


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    if near := get_close_matches(word, names, n=1):
        return f"did you mean '{near[0]}'?"
    return f"choose from {examples(names, 20)}" if names else "remove it"


def examples(names: Sequence[str], count: int = 3) -> str:
    return ", ".join(names[:count]) + (", ..." if len(names) > count else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def reason(error: BaseException) -> str:
    """A library's message on one short line."""
    return " ".join(str(error).split())[:300] or type(error).__name__
