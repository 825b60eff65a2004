"""Sums on vectors, which are kept at one byte a dimension. Pure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed(vector: NDArray[np.float32]) -> bytes:
    """Only its direction counts, so it is stretched to use the whole byte."""
    return bytes(np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8).tobytes())


def similarities(query: bytes, vectors: Sequence[bytes]) -> list[float]:
    """Cosines. A vector of zeros is like no other."""
    rows, (asked,) = _matrix(vectors).astype(np.float32), _matrix([query]).astype(np.float32)
    # `einsum`, since `@` would wake the threads of BLAS, which then spin.
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows) * np.square(asked).sum())
    return list((np.einsum("ij,j->i", rows, asked) / np.maximum(lengths, 1)).tolist())


def _matrix(vectors: Sequence[bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1)


class Sketches:
    """One bit for each dimension of many vectors: small enough to keep in memory, and to compare all at once."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.int64)
        self._is_public = np.empty(0, np.bool_)
        self._bits = np.empty((0, 0), np.uint64)  # a column for each vector

    @property
    def last_key(self) -> int:
        return int(self._keys[-1]) if len(self._keys) else 0

    @property
    def size_bytes(self) -> int:
        return self._keys.nbytes + self._is_public.nbytes + self._bits.nbytes

    def extend(self, rows: Sequence[Sequence[Any]]) -> None:
        """Each row is a key, whether it is public, and a vector."""
        keys, is_public, vectors = zip(*rows, strict=True)
        bits = _signs(vectors).T
        self._bits = np.concatenate([self._bits, bits], axis=1) if len(self._keys) else bits
        self._bits = np.ascontiguousarray(self._bits)
        self._keys = np.append(self._keys, keys)
        self._is_public = np.append(self._is_public, np.array(is_public, np.bool_))

    def nearest(self, query: bytes, count: int, *, private: bool) -> list[int]:
        """The keys of those that differ from it in the fewest bits, in no order."""
        if not len(self._keys):
            return []
        keys, distances = self._keys, np.zeros(len(self._keys), np.uint16)
        for of_all, of_query in zip(self._bits, _signs([query])[0], strict=True):
            distances += np.bitwise_count(of_all ^ of_query)
        if not private:
            keys, distances = keys[self._is_public], distances[self._is_public]
        return list((keys[np.argpartition(distances, count)[:count]] if len(keys) > count else keys).tolist())


def _signs(vectors: Sequence[bytes]) -> NDArray[np.uint64]:
    signs = np.packbits(_matrix(vectors) > 0, axis=1)
    return np.pad(signs, ((0, 0), (0, -signs.shape[1] % 8))).view(np.uint64)
