"""What a step of the search varies. A space turns candidates into class vectors and logits.

Logits are linear in the sum of prompts until it is normalised. So with tables of image-prompt similarities
and prompt-prompt products, a candidate needs no pass over the embedding width.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from .pool import Mix, Pool
from .standing import Group, Standing

MOST_CANDIDATES = 512  # in one batch
TABLE_VALUES = 2**27  # the most that one step's tables hold: 512 MiB
SPAN_VALUES = 2**21


class Space(ABC):
    """Candidates are rows (B, size) of weights, or of 0 and 1. A block is a slice of the group's classes."""

    kind: str
    at_once = MOST_CANDIDATES

    def __init__(self, pool: Pool, mix: Mix, standing: Standing, classes: list[int] | None = None) -> None:
        self.pool, self.mix = pool, mix
        self.group = Group(standing, classes or list(range(len(pool.names))))

    @abstractmethod
    def current(self) -> Tensor:
        """The mix as it stands, as a candidate."""

    @abstractmethod
    def applied(self, candidate: Tensor, mix: Mix) -> Mix:
        """The mix, with the part that this space varies taken from the candidate."""

    @abstractmethod
    def vectors(self, candidates: Tensor, block: slice) -> Tensor:
        """(classes, B, D), unit."""

    def logits(self, candidates: Tensor, block: slice) -> Tensor:
        """(classes, B, N)"""
        return self.vectors(candidates, block) @ self.group.standing.scaled

    def prompt_counts(self, candidates: Tensor) -> Tensor:
        """(B,): how many sentences each candidate's whole classifier has."""
        standing = self.mix.templates.count_nonzero() + self.mix.texts.count_nonzero()
        each = len(self.pool.names) if self.kind == "templates" else 1
        return standing + each * (candidates.count_nonzero(1) - self.current().count_nonzero())

    def _worth_tables(self, prompts: int) -> bool:
        width, images = self.group.standing.scaled.shape
        values = len(self.group.classes) * prompts * (images + prompts)
        return prompts * (images + 2 * prompts) < width * images / 2 and values <= TABLE_VALUES


def _tables(basis: Tensor, standing: Standing) -> tuple[Tensor, Tensor]:
    """Prompts' (G, P, D) scaled similarities to the shots (G, P, N), and products with each other (G, P, P)."""
    return basis @ standing.scaled, basis @ basis.mT


def _lengths(weights: Tensor, gram: Tensor) -> Tensor:
    """The lengths (G, B, 1) of the sums with weights (G, B, P), from the prompts' products (G, P, P)."""
    return ((weights @ gram) * weights).sum(2, keepdim=True).sqrt()


class TemplateSpace(Space):
    """A set of templates, shared by all classes."""

    kind = "templates"

    def current(self) -> Tensor:
        return (self.mix.templates > 0).all(0).float()

    def applied(self, candidate: Tensor, mix: Mix) -> Mix:
        return replace(mix, templates=candidate.expand(len(self.pool.names), -1))

    @cached_property
    def _texts(self) -> Tensor:
        return self.pool.text_sum(self.mix)[:, None]

    @cached_property
    def _tabled(self) -> tuple[Tensor, Tensor] | None:
        if not self._worth_tables(self.pool.templates.shape[1] + 1):
            return None
        return _tables(torch.cat([self.pool.templates, self._texts], 1), self.group.standing)

    @cached_property
    def at_once(self) -> int:  # type: ignore[override]
        """Without tables a batch pays for every template that any of its candidates has."""
        return MOST_CANDIDATES if self._tabled is not None or self.pool.device.type != "cpu" else 64

    def vectors(self, candidates: Tensor, block: slice) -> Tensor:
        used = candidates.any(0).nonzero()[:, 0]
        sums = candidates[:, used] @ self.pool.templates[block].index_select(1, used).float()
        sums *= self.pool.wording.template_weight / sums.norm(dim=2, keepdim=True)
        sums += self._texts[block]
        return sums.div_(sums.norm(dim=2, keepdim=True))

    def logits(self, candidates: Tensor, block: slice) -> Tensor:
        if self._tabled is None:
            return super().logits(candidates, block)
        similarities, gram = (table[block] for table in self._tabled)
        weights = F.pad(candidates, (0, 1))
        weights = weights * (self.pool.wording.template_weight / _lengths(weights, gram))
        weights[:, :, -1] = 1
        return (weights / _lengths(weights, gram)) @ similarities


class TextBases:
    """For one choice of templates, what each class's vector is a sum of: the templates' share, then its texts."""

    def __init__(self, pool: Pool, mix: Mix, standing: Standing) -> None:
        self.pool, self.standing, self.base = pool, standing, pool.template_sum(mix)
        self._span: tuple[range, tuple[Tensor, Tensor, Tensor]] | None = None

    def of(self, classes: Tensor | slice, most: int) -> Tensor:
        """(G, 1 + most, D)"""
        return torch.cat([self.base[classes, None], self.pool.texts[classes, :most]], 1)

    def single(self, label: int, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """One class's basis and tables. The next classes' are made with it, as one product is faster than many."""
        if self._span is None or label not in self._span[0]:
            count = max(1, SPAN_VALUES // ((1 + self.pool.texts.shape[1]) * max(self.standing.scaled.shape)))
            walking = self._span is not None and label == self._span[0].stop
            span = range(label, min(label + (count if walking else 1), len(self.base)))
            basis = self.of(slice(span.start, span.stop), max(self.pool.lengths[span.start : span.stop]))
            self._span = span, (basis, *_tables(basis, self.standing))
        at, (basis, similarities, gram) = label - self._span[0].start, self._span[1]
        return (basis[at, None, : most + 1], similarities[at, None, : most + 1], gram[at, None, : most + 1, : most + 1])


class TextSpace(Space):
    """The descriptions and synonyms of a group of classes, laid out as (classes, most that one has)."""

    kind = "descriptions"

    def __init__(self, bases: TextBases, mix: Mix, classes: list[int] | None) -> None:
        super().__init__(bases.pool, mix, bases.standing, classes)
        classes = self.group.classes
        self.most = max(self.pool.lengths[c] for c in classes)
        self._tabled: Sequence[Tensor] | None = None
        worth = self._worth_tables(self.most + 1)
        if worth and len(classes) == 1:
            self._basis, *self._tabled = bases.single(classes[0], self.most)
        else:
            self._basis = bases.of(self.group.index, self.most)
            self._tabled = _tables(self._basis, bases.standing) if worth else None

    def current(self) -> Tensor:
        return self.mix.texts[self.group.index, : self.most].flatten()

    def applied(self, candidate: Tensor, mix: Mix) -> Mix:
        texts = mix.texts.clone()
        texts[self.group.index, : self.most] = candidate.view(len(self._basis), self.most)
        return replace(mix, texts=texts)

    def _weights(self, candidates: Tensor, block: slice) -> Tensor:
        by_class = candidates.view(len(candidates), len(self._basis), self.most).transpose(0, 1)
        return F.pad(by_class[block], (1, 0), value=1)

    def vectors(self, candidates: Tensor, block: slice) -> Tensor:
        return F.normalize(self._weights(candidates, block) @ self._basis[block], dim=2)

    def logits(self, candidates: Tensor, block: slice) -> Tensor:
        if self._tabled is None:
            return super().logits(candidates, block)
        weights = self._weights(candidates, block)
        return torch.bmm(weights / _lengths(weights, self._tabled[1][block]), self._tabled[0][block])


class WholeSpace(Space):
    """Any weights on any prompts: a mix, flattened."""

    kind = "weights"

    @staticmethod
    def flatten(mix: Mix) -> Tensor:
        return torch.cat([mix.templates, mix.texts], 1).flatten()

    def current(self) -> Tensor:
        return self.flatten(self.mix)

    def applied(self, candidate: Tensor, mix: Mix) -> Mix:
        weights, templates = candidate.view(len(self.pool.names), -1), self.pool.templates.shape[1]
        return Mix(weights[:, :templates], weights[:, templates:])

    def vectors(self, candidates: Tensor, block: slice) -> Tensor:
        mixes = (self.applied(candidate, self.mix) for candidate in candidates)
        return torch.stack([self.pool.class_vectors(mix, block) for mix in mixes], 1)
