"""Tokenizing many similar prompts."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np


class _Words(dict[str, list[int]]):
    def __init__(self, encode: Callable[[str], list[int]]) -> None:
        self.encode = encode

    def __missing__(self, word: str) -> list[int]:
        self[word] = self.encode(word)
        return self[word]


class Tokenizer:
    """An open_clip tokenizer. CLIP's own is made to encode each distinct word once."""

    def __init__(self, inner: Any) -> None:
        self.inner, self.context = inner, inner.context_length
        by_word = type(inner).__name__ == "SimpleTokenizer" and inner.reduction_fn is None
        self.words = _Words(inner.encode) if by_word else None

    def _ids(self, text: str, words: _Words) -> list[int]:
        # CLIP repairs mojibake and HTML entities across words. Plain ASCII has neither.
        if text.isascii() and text.isprintable() and "&" not in text:
            return list(chain.from_iterable(map(words.__getitem__, text.split())))
        return self.inner.encode(text)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, context): token ids, cut at the end where they do not fit."""
        if self.words is None:
            return self.inner(list(texts)).numpy()
        rows = [self._ids(text, self.words)[: self.context - 2] for text in texts]
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        tokens = np.zeros((len(rows), self.context), np.int32)
        tokens[:, 0] = self.inner.sot_token_id
        body = np.fromiter(chain.from_iterable(rows), np.int32)
        tokens[:, 1:][np.arange(self.context - 1) < lengths[:, None]] = body
        tokens[np.arange(len(rows)), lengths + 1] = self.inner.eot_token_id
        return tokens

    def overflows(self, text: str) -> bool:
        if len(text.encode()) < self.context - 2:  # a token is at least one byte
            return False
        if self.words is not None:
            return len(self._ids(text, self.words)) > self.context - 2
        return not self.inner([text]).equal(self.inner([text], context_length=self.context + 1)[:, :-1])
