"""Searching for the warp and the removal of echo and noise, by the model's own score."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import Adaptation, Knobs
from espnet_dies.adapt.method import Method
from espnet_dies.adapt.speech import Speech, batches, sample
from espnet_dies.asr.fast.decoder import FastRNNDecoder
from espnet_dies.settings import Decoding

# The part that turns each knob, and the values that it may take.
LADDERS = {
    "warp": ("warp", [step * 0.06 for step in range(-7, 8)]),
    "echo": ("echo", [0, 0.35, 0.7, 1.05]),
    "floor": ("noise", [0, 1.5, 4, 10]),
    "noise": ("noise", [0, 1.2, 2.4, 3.6]),
}
STRIDES = {"warp": [1, 3]}  # Far from the right warp, one step may show no gain.
STEP_COST = 2.0  # Nats that a step away from the prior's centre must earn, at `prior` 1.
# An adaptation that cleans does not fold into the weights, so it must save this share of the loss.
CLEANING_COST = 0.04
BEAM = 2
MOST_FRAMES = 6000  # Of one speaker: four values need no more.


class KnobSearch:
    """Remembers each utterance's scores, so folds and bags share the work but no evidence."""

    def __init__(self, model: Adaptable, method: Method) -> None:
        self._model, self._method = model, method
        self._scores: dict[tuple[str, Knobs], tuple[float, int]] = {}
        # CTC alone takes the batched search whatever the decoder is.
        slow = model.decoding.ctc_weight and not isinstance(model.model.decoder, FastRNNDecoder)
        weight = 1.0 if slow else model.decoding.ctc_weight
        self._decoding = Decoding(beam_size=BEAM, ctc_weight=weight, penalty=model.decoding.penalty)

    @torch.no_grad()
    def _measure(self, speech: Sequence[Speech], knobs: Knobs) -> None:
        """Keep the log likelihood and length of each reference, or else of the best hypothesis."""
        model, adaptation = self._model, Adaptation(knobs)
        for batch in batches([s for s in speech if (s.id, knobs) not in self._scores]):
            if references := [s.reference for s in batch if s.reference is not None]:
                cleaned = [model.clean(s.features, knobs) for s in batch]
                scores = model.score(cleaned, adaptation, [[ids] for ids in references])
                found = [(float(s), len(ids)) for s, ids in zip(scores, references, strict=True)]
            else:
                lists = model.decode([s.features for s in batch], adaptation, 1, self._decoding)
                bonus = self._decoding.penalty
                found = [(h.score - bonus * (len(h.tokens) + 1), len(h.tokens)) for (h,) in lists]
            for s, (score, length) in zip(batch, found, strict=True):
                self._scores[s.id, knobs] = score, length + 1

    def _fit(self, speech: Sequence[Speech], knobs: Knobs) -> float:
        """The log likelihood, at a fixed count of tokens so that hearing less earns nothing."""
        totals = []
        for setting in (Knobs(), knobs):
            self._measure(speech, setting)
            totals.append(np.sum([self._scores[s.id, setting] for s in speech], axis=0))
        (_, tokens), (score, length) = totals
        return float(score * tokens / length)

    def _climb(self, speech: Sequence[Speech], start: Knobs) -> Knobs:
        """Take the best step on any one ladder, for as long as it earns its cost."""
        cost, best = STEP_COST * self._method.prior, start
        ladders = {k: rungs for k, (part, rungs) in LADDERS.items() if part in self._method.change}

        def gain(knobs: Knobs) -> float:
            steps = sum(
                abs(rungs.index(getattr(knobs, name)) - rungs.index(getattr(start, name)))
                for name, rungs in ladders.items()
            )
            fit = self._fit(speech, knobs)
            return fit - cost * steps - CLEANING_COST * abs(fit) * (knobs.cleans > start.cleans)

        while ladders:
            near = [
                best._replace(**{name: value})
                for name, rungs in ladders.items()
                for place, value in enumerate(rungs)
                if abs(place - rungs.index(getattr(best, name))) in STRIDES.get(name, [1])
            ]
            if (found := max([best, *near], key=gain)) == best:
                break
            best = found
        return best

    def __call__(self, speakers: Mapping[str, Sequence[Speech]]) -> dict[str, Knobs]:
        """Under a structural prior, each speaker starts from what suits them all."""
        samples = {name: sample(speech, MOST_FRAMES) for name, speech in speakers.items()}
        start = Knobs()
        if self._method.structural and len(speakers) > 1:
            pool = [s for speech in samples.values() for s in speech]
            start = self._climb(sample(pool, 4 * MOST_FRAMES), start)
        return {name: self._climb(speech, start) for name, speech in samples.items()}
