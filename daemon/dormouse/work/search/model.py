"""The embedding model that the agents of one process share. It is fetched and loaded when one first needs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.base.waiting import loop_time
from dormouse.work.search import model_files
from dormouse.work.search.model_files import SearchModelError

RETRY_SECONDS = 10 * MINUTE

T = TypeVar("T")


class Encoder(Protocol):
    identity: str  # only vectors of the same one can be compared

    def encode(self, text: str) -> bytes: ...


class SearchModel:
    def __init__(self, name: str, home: Path, http: HttpClients) -> None:
        self.name = name
        self.encoder: Encoder | None = None
        self._folder = model_files.folder_of(name, home)
        self._http = http
        self._failures: dict[NetworkPolicy, tuple[float, str]] = {}  # another agent's proxy may do better
        # One thread at most for questions, and one for the rows of all agents.
        self._opening, self._asking, self._indexing = anyio.Lock(), anyio.Lock(), anyio.Lock()

    async def open(self, policy: NetworkPolicy) -> Encoder:
        """Raises SearchModelError, and after a failure does so at once for a while."""
        async with self._opening:
            if self.encoder is None:
                retry_at, problem = self._failures.get(policy, (None, ""))
                if retry_at is not None and loop_time() < retry_at:
                    raise SearchModelError(problem)
                try:
                    self.encoder = await self._load(policy)
                except SearchModelError as error:
                    self._failures[policy] = loop_time() + RETRY_SECONDS, str(error)
                    raise
            return self.encoder

    async def embed_question(self, encoder: Encoder, text: str) -> bytes:
        async with self._asking:
            return await self._compute(lambda: encoder.encode(text))

    async def embed_rows(self, encoder: Encoder, texts: Sequence[str]) -> list[bytes]:
        async with self._indexing:
            return await self._compute(lambda: [encoder.encode(text) for text in texts])

    async def _load(self, policy: NetworkPolicy) -> Encoder:
        folder = self._folder
        if not model_files.weights_in(folder) and not self.name.startswith("/"):
            await model_files.download(self.name, folder, self._http, policy)
        if (weights := model_files.weights_in(folder)) is None:
            raise SearchModelError(f"{folder} does not hold both tokenizer.json and onnx/model.onnx")

        def load() -> Encoder:
            from dormouse.work.search.onnx_encoder import OnnxEncoder

            return OnnxEncoder(folder, weights)

        return await self._compute(load)

    async def _compute(self, work: Callable[[], T]) -> T:
        from dormouse.base.threads import in_thread

        try:
            with anyio.CancelScope(shield=True):  # a process that ends while onnxruntime works is aborted
                result = await in_thread(work, "search model")
        except Exception as error:  # neither library has a class for all its errors. Their words may quote a text
            problem = f"the model in {self._folder} does not work ({type(error).__name__})"
            cure = "" if self.name.startswith("/") else "; delete that folder to have it fetched again"
            raise SearchModelError(problem + cure) from None
        return result
