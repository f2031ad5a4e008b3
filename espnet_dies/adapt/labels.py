"""What an utterance teaches, and the criteria that turn it into a loss."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.confidence import posteriors
from espnet_dies.adapt.method import Method
from espnet_dies.asr.fast.beam_search import Hypothesis
from espnet_dies.corpus.scoring import count_errors

RIVALS = 4  # The least length of an N-best list, for confidence and for competitors.
I_SMOOTHING = 0.1  # The share of likelihood in a discriminative criterion.


@dataclass(frozen=True)
class Label:
    sequences: list[list[int]]  # The first is the likeliest.
    belief: Tensor  # In each sequence; 0 for one that only competes.
    errors: Tensor  # Each sequence's word errors against the first.
    weight: float

    def loss(self, scores: Tensor, method: Method) -> Tensor:
        """From the log likelihood of each sequence."""
        loss = -self.belief @ scores
        if method.criterion != "likelihood":
            rivals = (scores + method.margin * self.errors).log_softmax(0)
            mmi = method.criterion == "mmi"
            loss = I_SMOOTHING * loss + (
                -self.belief @ rivals if mmi else rivals.exp() @ self.errors
            )
        return self.weight * loss


def list_length(method: Method) -> int:
    return max(method.nbest, RIVALS)


def make_label(
    model: Adaptable,
    method: Method,
    lists: Sequence[Sequence[Hypothesis]],
    reference: list[int] | None,
) -> Label:
    """From the N-best lists of one or more models, or from the reference against those lists."""
    votes: dict[tuple[int, ...], float] = defaultdict(float)
    for listed in lists:
        for hypothesis, share in zip(listed, posteriors(listed).tolist(), strict=True):
            # Blanks and a final <eos> can come out of the search, and CTC cannot score them.
            ids = tuple(t for t in hypothesis.tokens if t not in (0, model.model.eos))
            votes[ids] += share / len(lists)
    ranked = sorted(votes, key=lambda ids: -votes[ids])
    if reference is None:
        believed = {ids: votes[ids] for ids in ranked[: method.nbest * len(lists)]}
        weight = votes[ranked[0]] ** method.confidence * bool(ranked[0])
    else:
        believed, weight = {tuple(reference): 1.0}, 1.0
    rivals = ranked if method.criterion != "likelihood" else []
    sequences = list(dict.fromkeys([*believed, *rivals]))
    belief = torch.tensor([believed.get(ids, 0.0) for ids in sequences])
    words = [model.tokens.decode(ids).split() for ids in sequences]
    errors = torch.tensor([float(count_errors(words[0], heard)) for heard in words])
    return Label(list(map(list, sequences)), belief / belief.sum(), errors, weight)
