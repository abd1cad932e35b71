"""Turning text into vectors, by a sentence-embedding model that runs in this process."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from remit.schemas.errors import RemitError

_FILES = ("onnx/model.onnx", "tokenizer.json")
_MAX_TOKENS = 256
_BATCH = 32


class Embedder(Protocol):
    """`name` keeps one model's vectors from being compared with another's."""

    name: str

    def __call__(self, texts: Sequence[str], /) -> Sequence[Sequence[float]]: ...


class OnnxEmbedder:
    """A mean-pooled model: a name on Hugging Face, or a folder with the same two files in it."""

    def __init__(self, model: str | Path = "Xenova/all-MiniLM-L6-v2") -> None:
        self._model, self.name = model, str(model)
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def __call__(self, texts: Sequence[str], /) -> Sequence[Sequence[float]]:
        with self._lock:
            self._loaded = session, tokenizer = self._loaded or self._load()
        vectors = []
        for start in range(0, len(texts), _BATCH):
            encoded = tokenizer.encode_batch(list(texts[start : start + _BATCH]))
            ids = np.array([each.ids for each in encoded], np.int64)
            mask = np.array([each.attention_mask for each in encoded], np.int64)
            given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
            states = session.run(None, {it.name: given[it.name] for it in session.get_inputs()})[0]
            vectors += ((states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)).tolist()
        return vectors

    def _load(self) -> tuple[Any, Any]:
        try:
            import onnxruntime
            from huggingface_hub import hf_hub_download
            from tokenizers import Padding, Tokenizer, Truncation
        except ImportError as error:
            raise RemitError(f"{error}. Install Remit with its `memory` extra.") from None
        is_folder = isinstance(self._model, Path) or Path(self._model).is_dir()
        try:
            weights, words = (
                str(Path(self._model, name)) if is_folder else hf_hub_download(self.name, name)
                for name in _FILES
            )
            session, tokenizer = onnxruntime.InferenceSession(weights), Tokenizer.from_file(words)
        except Exception as error:  # the three libraries' errors share no narrower base
            raise RemitError(
                f"Cannot load the embedding model {self.name}: {error}\n"
                f"Name a model on Hugging Face, or a folder, that has {' and '.join(_FILES)}."
            ) from error
        tokenizer.truncation, tokenizer.padding = Truncation(_MAX_TOKENS), Padding()
        return session, tokenizer.compile()


@cache
def default_embedder() -> Embedder:
    return OnnxEmbedder()
