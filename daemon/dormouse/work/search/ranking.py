"""Makes one order of what words and meaning have found, and says what is too far from the question. Pure.

The figures suit all-MiniLM-L6-v2. docs/internals/benchmarks.md says how they were chosen.
"""

from collections.abc import Mapping

CANDIDATES = 50  # from each way of searching
WORDS_WEIGHT = 0.5  # of the best match by words, beside a cosine
LEAST_SIMILARITY = 0.3
SURE_SIMILARITY = 0.35  # enough to risk the taint of an untrusted text


def ranked(by_words: Mapping[int, float], similarities: Mapping[int, float]) -> list[int]:
    """The keys, the best first. A row that has no vector is taken to be just similar enough."""
    best = max(by_words.values(), default=0) or 1

    def score(key: int) -> tuple[float, int]:
        return similarities.get(key, LEAST_SIMILARITY) + WORDS_WEIGHT * by_words.get(key, 0) / best, key

    similar = (key for key, similarity in similarities.items() if similarity >= LEAST_SIMILARITY)
    return sorted({*by_words, *similar}, key=score, reverse=True)


def shares_enough(shared_words: int, words: int, *, is_unlike: bool) -> bool:
    """Whether a match by words is more than chance. They have to show more where the meaning speaks against them."""
    if is_unlike:
        return 2 * shared_words >= words > 0
    return shared_words >= 3 or 4 * shared_words >= words > 0
