"""Expressions such as `face AND NOT (water OR plate)`. NOT binds tightest, and OR loosest."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from stormlens.errors import UsageError
from stormlens.seca.logic import Truth, all_of, any_of, negated

LONGEST, DEEPEST = 10_000, 100
TOKEN = re.compile(r"""[()]|"(?:[^"]|"")*"|'(?:[^']|'')*'|“[^”]*”|[^\s()]+""")
QUOTES = "\"'“"
OPERATORS = ("AND", "OR", "NOT", "(", ")")
NAME, END = "a concept", "the end"


class _Token(NamedTuple):
    kind: str
    text: str
    place: int


class _Parser:
    """Works the expression out as it descends."""

    def __init__(self, text: str, look_up: Callable[[str], Truth]) -> None:
        self._text, self._look_up, self._tokens = text, look_up, _tokens(text)[::-1]

    def whole(self) -> Truth:
        found = self._any(0)
        self._expect(END, "AND or OR")
        return found

    def _any(self, depth: int) -> Truth:
        parts = [self._all(depth)]
        while self._takes("OR"):
            parts.append(self._all(depth))
        return any_of(parts)

    def _all(self, depth: int) -> Truth:
        parts = [self._one(depth)]
        while self._takes("AND"):
            parts.append(self._one(depth))
        return all_of(parts)

    def _one(self, depth: int) -> Truth:
        if depth > DEEPEST:
            raise UsageError(f"An expression may be nested {DEEPEST} deep.")
        if self._takes("NOT"):
            return negated(self._one(depth + 1))
        if self._takes("("):
            found = self._any(depth + 1)
            self._expect(")", "AND, OR or a closing bracket")
            return found
        return self._look_up(self._expect(NAME, NAME).text)

    def _takes(self, kind: str) -> bool:
        return self._tokens[-1].kind == kind and bool(self._tokens.pop())

    def _expect(self, kind: str, wanted: str) -> _Token:
        if (token := self._tokens.pop()).kind != kind:
            met = END if token.kind == END else f"{token.text!r} at character {token.place + 1}"
            raise UsageError(f"{self._text[:200]!r} needs {wanted} before {met}.")
        return token


def _tokens(text: str) -> list[_Token]:
    """Words that follow each other are one name."""
    found: list[_Token] = []
    in_name = False
    for match in TOKEN.finditer(text):
        word, quote = match[0], match[0][0]
        is_quoted = len(word) > 1 and quote + word[-1] in ('""', "''", "“”")
        if is_quoted:
            found.append(_Token(NAME, word[1:-1].replace(quote * 2, quote), match.start()))
        elif word.upper() in OPERATORS:
            found.append(_Token(word.upper(), word, match.start()))
        elif in_name:
            found[-1] = found[-1]._replace(text=f"{found[-1].text} {word}")
        else:
            found.append(_Token(NAME, word, match.start()))
        in_name = found[-1].kind == NAME and not is_quoted
    return [*found, _Token(END, "", len(text))]


def require_quoted(text: str, names: Iterable[str]) -> None:
    """A concept such as `black and white` must not be taken for an expression."""
    bare = f" {' '.join(word for word in TOKEN.findall(text.lower()) if word[0] not in QUOTES)} "
    for name in names:
        words = TOKEN.findall(name)
        if {"and", "or", "not", "(", ")"} & set(words) and f" {' '.join(words)} " in bare:
            raise UsageError(f"{name} is one concept. Quote it, or put its parts in brackets.")


def check(text: str) -> None:
    evaluate(text, lambda _: Truth(np.zeros(1, bool), np.zeros(1)))


def evaluate(text: str, look_up: Callable[[str], Truth]) -> Truth:
    if len(text) > LONGEST:
        raise UsageError(f"An expression may have {LONGEST:,} characters.")
    return _Parser(text, look_up).whole()
