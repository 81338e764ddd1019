"""The current classifier's logits on the shots, kept so that changing a few classes is cheap."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .images import Images

NEVER = -1e4  # a logit that wins nothing and adds nothing. Unlike -inf, it gives no NaN gradients
SPAN = 32  # classes under one partial sum


class Standing:
    """Partial sums are kept by span of classes: subtracting a class from one total would cancel in float32."""

    def __init__(self, shots: Images, scale: float, vectors: Tensor) -> None:
        self.shots, self.scaled = shots, (scale * shots.vectors).T.contiguous()  # (D, N)
        self.vectors = vectors.clone()  # (C, D)
        self.everyone = torch.arange(len(shots), device=vectors.device)
        self.rivals = vectors @ self.scaled  # (C, N): the logits, with each image's own class masked
        self.true = self.rivals[shots.labels, self.everyone]
        self.rivals[shots.labels, self.everyone] = NEVER
        spans = self.rivals.split(SPAN)
        self._best = torch.stack([span.amax(0) for span in spans])
        self._total = torch.stack([span.logsumexp(0) for span in spans])

    def change(self, group: "Group", vectors: Tensor) -> None:
        self.vectors[group.index] = vectors
        logits = vectors @ self.scaled
        self.true[group.images] = logits[group.places, group.images]
        logits[group.places, group.images] = NEVER
        self.rivals[group.index] = logits
        for span in {c // SPAN for c in group.classes}:
            rows = self.rivals[span * SPAN : (span + 1) * SPAN]
            self._best[span], self._total[span] = rows.amax(0), rows.logsumexp(0)

    def outside(self, classes: list[int]) -> tuple[Tensor, Tensor]:
        """Each image's best rival logit, and the log-sum-exp of its rivals, among the other classes."""
        spans, inside = sorted({c // SPAN for c in classes}), set(classes)
        others = [
            c
            for s in spans
            for c in range(s * SPAN, min((s + 1) * SPAN, len(self.rivals)))
            if c not in inside
        ]
        rows = self.rivals[others]
        best, total = torch.cat([self._best, rows]), torch.cat([self._total, rows])
        best[spans] = total[spans] = NEVER
        return best.amax(0), total.logsumexp(0)

    def margin(self) -> Tensor:
        return self.true - self._best.amax(0)

    def log_prob(self) -> Tensor:
        return self.true - torch.logaddexp(self.true, self._total.logsumexp(0))


@dataclass(frozen=True, eq=False)
class Group:
    """The classes that a step changes, and what the others contribute meanwhile."""

    standing: Standing
    classes: list[int]  # ascending

    @cached_property
    def index(self) -> Tensor:
        return torch.tensor(self.classes, device=self.standing.vectors.device)

    @cached_property
    def images(self) -> Tensor:
        """The shots whose class is in the group."""
        return torch.isin(self.standing.shots.labels, self.index).nonzero()[:, 0]

    @cached_property
    def places(self) -> Tensor:
        """Where in the group each of those shots' class is."""
        return torch.searchsorted(self.index, self.standing.shots.labels[self.images])

    @cached_property
    def fixed(self) -> tuple[Tensor, Tensor]:
        """(N,) twice: the best rival outside the group, and the log-sum-exp of all logits outside it."""
        best, rivals = self.standing.outside(self.classes)
        return best, torch.logaddexp(rivals, self.standing.true.index_fill(0, self.images, NEVER))

    @cached_property
    def ahead(self) -> Tensor:
        """(N,): how many classes outside the group beat the true class as it stands."""
        beats = self.standing.rivals >= self.standing.true
        return beats.sum(0, dtype=torch.int32) - beats[self.index].sum(0, dtype=torch.int32)

    def owners(self, block: slice) -> tuple[Tensor, Tensor]:
        """The shots whose class is in a block of the group, and that class's place in the block."""
        if block.stop - block.start == len(self.classes):
            return self.images, self.places
        inside = (self.places >= block.start) & (self.places < block.stop)
        return self.images[inside], self.places[inside] - block.start
