"""Annotators' words: cleaning, synonyms, and likely misspellings."""

import re
import unicodedata
from collections.abc import Mapping

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from stormlens.errors import UsageError
from stormlens.readers.user_columns import UserTable, read_columns
from stormlens.seca.summary import Suggestion
from stormlens.seca.table import strips

SEPARATORS = re.compile(r"[,;|\n]")
QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
LONGEST_TERM = 200
COMMONER_BY, SHORTEST_CHECKED, TWO_SLIPS_FROM, MOST_RIGHT_TERMS = 3, 4, 14, 2000


def cleaned(term: str) -> str:
    term = " ".join(unicodedata.normalize("NFKC", term).lower().split())
    if len(term := term.rstrip(". ") or term) > LONGEST_TERM:
        raise UsageError(f"The term {term[:40]!r}... has more than {LONGEST_TERM} characters.")
    return term


def attributes_in(text: str) -> list[str]:
    """Also from a list, as pandas saves one."""
    if text.startswith("[") and text.endswith("]"):
        return ["".join(parts) for parts in QUOTED.findall(text)] or SEPARATORS.split(text[1:-1])
    return SEPARATORS.split(text)


def canonical(term: str, synonyms: Mapping[str, str]) -> str:
    return synonyms.get(term := cleaned(term), term)


def read_synonyms(table: UserTable) -> dict[str, str]:
    """Each term's last name, where one synonym leads on to another."""
    own, given = read_columns(table, "a table of synonyms"), dict[str, str]()
    sides = (own.filled(own.require([name])) for name in ("term", "canonical"))
    for row, (term, name) in enumerate(zip(*(map(cleaned, side) for side in sides), strict=True)):
        if term != name and given.setdefault(term, name) != name:
            raise own.error(row, f"{term} stands for {given[term]} further up. Keep one.")
    last: dict[str, str] = {}
    for term in given:
        path: dict[str, None] = {}
        while term in given and term not in last:
            if term in path:
                raise UsageError(f"{own.origin}: the synonyms of {term} run in a circle.")
            path[term], term = None, given[term]
        last |= dict.fromkeys(path, last.get(term, term))
    return last


def suggest(boxes: Mapping[str, int], synonyms: Mapping[str, str]) -> list[Suggestion]:
    """For a rare term, the commonest that is a slip or two of the keyboard away."""
    counts = {term: boxes.get(name, 0) for term, name in synonyms.items()} | dict(boxes)
    common = sorted(counts, key=lambda term: (-counts[term], term))[:MOST_RIGHT_TERMS]
    terms, found = sorted(term for term in boxes if len(term) >= SHORTEST_CHECKED), []
    sizes = np.array([counts[term] for term in common])
    for strip in strips(len(terms), len(common)):
        distances = process.cdist(terms[strip], common, scorer=OSA.distance, score_cutoff=2)
        for term, own in zip(terms[strip], distances, strict=True):
            near = (own <= 1 + (len(term) >= TWO_SLIPS_FROM)) & (sizes >= COMMONER_BY * boxes[term])
            if near.any():
                right = common[np.where(near, own, 3).argmin()]
                if re.findall(r"\d+", term) == re.findall(r"\d+", right):
                    name = synonyms.get(right, right)
                    found.append(Suggestion(term=term, canonical=name, boxes=boxes[term]))
    return found
