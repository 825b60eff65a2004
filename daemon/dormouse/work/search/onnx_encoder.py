"""Turns a text into a vector, with a sentence-transformers model in ONNX form. Every call blocks."""

import hashlib
import os
import re
from pathlib import Path

import numpy as np

from dormouse.work.search.model_files import DEFAULT_SHA256, TOKENIZER, WEIGHTS
from dormouse.work.search.vectors import packed

MAX_TOKENS = 256

_NOT_LATIN = re.compile(r"[^\W\d_a-zA-Z\u00c0-\u024f]")
_LATIN_WORD = re.compile(r"[a-zA-Z\u00c0-\u024f]{2,}")


class OnnxEncoder:
    def __init__(self, folder: Path, weights: Path) -> None:
        # Its official builds report to Microsoft unless this is set first, and they would not use the proxy.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        with weights.open("rb") as file:
            self.identity = hashlib.file_digest(file, "sha256").hexdigest()
        self._reads_only_latin = self.identity == DEFAULT_SHA256[WEIGHTS[0]]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are the event loop's, and the language model's
        options.enable_cpu_mem_arena = False
        options.log_severity_level = 4  # errors are raised, and the log may be JSON
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._tokenizer.no_padding()
        self._length = len(self._vector("A model of another shape fails here."))

    def encode(self, text: str) -> bytes:
        """One at a time: a quantized model's result would otherwise depend on the rest of the batch."""
        if self._reads_only_latin and len(_NOT_LATIN.findall(text)) >= 2 * len(_LATIN_WORD.findall(text)):
            return bytes(self._length)  # to an English model, all that it cannot read is alike
        return self._vector(text)

    def _vector(self, text: str) -> bytes:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        of_tokens = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        return packed(of_tokens.mean(axis=0))
