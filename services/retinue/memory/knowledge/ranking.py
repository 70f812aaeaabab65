"""Scores passages by their words, with BM25, and by their meaning, and fuses the two."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import PurePosixPath

import regex

from retinue.memory.knowledge.terms import FRAGMENT, terms_of
from retinue.memory.text.terms import key_of

K1, B = 1.2, 0.75
FRAGMENT_WEIGHT = 0.3
MAX_POSTINGS = 60_000
# The share of the score that meaning has, if the embedding model knows the query's script and if it does not.
MEANING_SHARE, MEANING_SHARE_IN_UNKNOWN_SCRIPT = 0.6, 0.05
_LETTER, _LATIN_LETTER = regex.compile(r"\p{L}"), regex.compile(r"\p{Latin}")


def searchable_text(document: str, heading: str, text: str) -> str:
    """What is indexed and embedded for a passage. Often only its file's name or heading says the topic."""
    return "\n".join(filter(None, (PurePosixPath(document).stem, heading, text)))


def query_terms(query: str) -> dict[int, float]:
    """The key of each term, and how much the term counts."""
    return {key_of(term): FRAGMENT_WEIGHT if term.startswith(FRAGMENT) else 1 for term in terms_of(query)}


def meaning_share(query: str, is_multilingual: bool) -> float:
    """An English model's vectors for other scripts are noise, which must not outweigh matching words."""
    letters = len(_LETTER.findall(query))
    known = 1 if is_multilingual or not letters else len(_LATIN_LETTER.findall(query)) / letters
    return known * MEANING_SHARE + (1 - known) * MEANING_SHARE_IN_UNKNOWN_SCRIPT


@dataclass(frozen=True)
class Ranking:
    weights: Mapping[int, float]
    """For each of the query's terms, the most that it can add to the score for words. They sum to 1."""
    frequencies: Mapping[int, int]
    """How many passages have each term."""
    mean_length: float
    meaning_share: float

    @classmethod
    def of(
        cls,
        terms: Mapping[int, float],
        frequencies: Mapping[int, int],
        passages: int,
        length: int,
        share: float,
    ) -> "Ranking":
        """`length` is how many terms all the `passages` have together."""
        weights = {
            term: weight * math.log((passages + 1) / (frequencies.get(term, 0) + 0.5))
            for term, weight in terms.items()
        }
        total = sum(weights.values())
        normalised = {term: weight / total for term, weight in weights.items()}
        return cls(normalised, frequencies, max(1, length / passages), share)

    def leading_terms(self) -> list[int]:
        """The rarest terms, whose postings propose the candidates. The others only add to their scores."""
        rarest = sorted(self.frequencies, key=lambda term: self.frequencies[term] / self.weights[term])
        totals = accumulate(self.frequencies[term] for term in rarest)
        return [term for term, total in zip(rarest, totals, strict=True) if total <= MAX_POSTINGS] or rarest[
            :1
        ]

    def score(self, matches: Sequence[int], length: int, similarity: float | None) -> float:
        return sum(self.signals(matches, length, similarity).values())

    def signals(self, matches: Sequence[int], length: int, similarity: float | None) -> dict[str, float]:
        """`matches` are those of a passage's `length` terms that the query has too, with repeats."""
        saturation = K1 * (1 - B + B * length / self.mean_length)
        words = sum(self.weights[term] * n / (n + saturation) for term, n in Counter(matches).items())
        meaning = min(1, max(0, similarity or 0))
        return {"words": (1 - self.meaning_share) * words, "meaning": self.meaning_share * meaning}
