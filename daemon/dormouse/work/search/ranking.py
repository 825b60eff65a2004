"""Makes one order of what words and meaning have found, and says what is too far from the question. Pure.

The figures suit all-MiniLM-L6-v2. docs/internals/benchmarks.md says how they were chosen.
"""

from collections.abc import Mapping

CANDIDATES = 50  # from each way of searching
WORDS_WEIGHT = 0.5  # of the best match by words, beside a cosine
LEAST_SIMILARITY = 0.3
SURE_SIMILARITY = 0.35


def ranked(by_words: Mapping[int, float], similarities: Mapping[int, float]) -> list[int]:
    """The keys, the best first. A row that has no vector is taken to be just similar enough."""
    best = max(by_words.values(), default=0) or 1

    def score(key: int) -> tuple[float, int]:
        return similarities.get(key, LEAST_SIMILARITY) + WORDS_WEIGHT * by_words.get(key, 0) / best, key

    similar = (key for key, similarity in similarities.items() if similarity >= LEAST_SIMILARITY)
    return sorted({*by_words, *similar}, key=score, reverse=True)


def is_sure(similarity: float | None, shared_words: int, words: int) -> bool:
    """Whether a match is more than chance. Words have to show more where the meaning speaks against them."""
    if similarity is None:
        return shared_words >= 3 or 4 * shared_words >= words > 0
    return similarity >= SURE_SIMILARITY or 2 * shared_words >= words > 0
