"""MAP estimation of some speakers' adaptations, by gradient."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import BIAS, Adaptation, Knobs, Offsets, added
from espnet_dies.adapt.changes import Changes, Values
from espnet_dies.adapt.knobs import KnobSearch
from espnet_dies.adapt.labels import Label
from espnet_dies.adapt.method import Method, Part
from espnet_dies.adapt.speech import Speech, batches, by_speaker, sample
from espnet_dies.asr.augment import augment
from espnet_dies.asr.precision import Precision
from espnet_dies.settings import Augment

# A model already agrees with its own hypotheses. It learns by finding them in harder input.
PERTURBATION = Augment(stretch=0.3, warp=0.06, time_mask=0.12, band_mask=0.15)
RATE, BETAS = 0.01, (0.9, 0.99)
OWN_RATE = 0.5
PRECISION = 3.0  # Of the Gaussian prior on each free value, at `prior` 1.
MEAN_FRAMES = 100  # What the prior on the mean is worth.
ORIGIN_FRAMES = 20000


class Learner:
    """Sees only the utterances that it is made with.

    A speaker's values are its own plus, under a structural prior, those that all share. Both have
    a Gaussian prior at zero, so a speaker is held to the group and the group to the model.
    """

    def __init__(
        self,
        model: Adaptable,
        method: Method,
        speech: Sequence[Speech],
        search: KnobSearch,
        voices: Mapping[str, Tensor],
        shared_parts: Sequence[Part] | None = None,
    ) -> None:
        self._model, self._method, self._speakers = model, method, by_speaker(speech)
        self._knobs, self._rng = search(self._speakers), np.random.default_rng(method.seed)
        self._means = {name: self._mean_shift(name, voices) for name in self._speakers}
        inputs = torch.cat([self._input(s) for s in sample(speech, ORIGIN_FRAMES)])
        if shared_parts is None:
            shared_parts = method.change if method.structural else ()
        self._changes = Changes(model, method.change, method.smoothing, inputs, voices)
        self._shared = Changes(model, shared_parts, method.smoothing, inputs, voices).zeros()
        self._own = {name: self._changes.zeros() for name in self._speakers}
        own = [value for values in self._own.values() for value in values.values()]
        groups = [{"params": list(self._shared.values())}, {"params": own}]
        self._optimiser = torch.optim.Adam(groups, betas=BETAS, fused=True)
        self._passes, self.has_values = 0, bool(self._shared or own)

    def _input(self, speech: Speech) -> Tensor:
        return self._model.normalise(
            self._model.clean(speech.features, self._knobs[speech.speaker])
        )

    def _mean_shift(self, speaker: str, voices: Mapping[str, Tensor]) -> Offsets:
        if "mean" not in self._method.change:
            return {}
        frames = torch.cat([self._input(s) for s in self._speakers[speaker]])
        trust = len(frames) / (len(frames) + MEAN_FRAMES * self._method.prior)
        return {BIAS: trust * (voices.get("mean", 0) - frames.mean(0))}

    def _adaptation(self, speaker: str) -> Adaptation:
        values: Values = added([self._shared, self._own.get(speaker, {})])
        offsets = added([self._changes.offsets(values), self._means.get(speaker, {})])
        return Adaptation(self._knobs.get(speaker, Knobs()), offsets)

    @torch.no_grad()
    def adaptation(self, speaker: str) -> Adaptation:
        """For a speaker that it has not heard, what all share."""
        return self._adaptation(speaker)

    @torch.no_grad()
    def shared(self) -> Adaptation:
        return Adaptation(offsets=self._changes.offsets(self._shared))

    def learn(self, labels: Mapping[str, Label]) -> None:
        """One round. The rate falls to zero over the second half of the rounds."""
        method, rng = self._method, self._rng
        parts = [batch for speech in self._speakers.values() for batch in batches(speech)]
        passes = max(method.passes, math.ceil(method.steps / len(parts)))
        with torch.random.fork_rng(devices=[]), self._model.dropout(method.perturb):
            torch.manual_seed(int(rng.integers(2**32)))
            for _ in range(passes):
                left = 1 - self._passes / (method.rounds * passes)
                shared, own = self._optimiser.param_groups
                shared["lr"] = RATE * method.rate * min(1, 2 * left)
                own["lr"] = shared["lr"] * (OWN_RATE if self._shared else 1)
                for number in rng.permutation(len(parts)):
                    self._step(parts[number], labels, len(parts))
                self._passes += 1

    def _step(self, batch: list[Speech], labels: Mapping[str, Label], count: int) -> None:
        """One speaker's batch, of `count` in a pass, with its share of the two priors."""
        model, method, speaker = self._model, self._method, batch[0].speaker
        adaptation, taught = self._adaptation(speaker), [labels[s.id] for s in batch]
        heard = [model.clean(s.features, adaptation.knobs) for s in batch]
        if method.perturb:
            settings = (
                PERTURBATION if model.spectra else PERTURBATION.model_copy(update={"warp": 0})
            )
            heard = [augment(x.copy(), settings, self._rng) for x in heard]
        with Precision.choose("auto", "cpu").autocast():
            scores = model.score(heard, adaptation, [label.sequences for label in taught])
        terms = [label.loss(s, method) for label, s in zip(taught, scores, strict=True)]
        own_share = len(batch) / len(self._speakers[speaker])
        for values, share in ((self._shared, 1 / count), (self._own[speaker], own_share)):
            weight = PRECISION * method.prior * share / 2
            terms += [weight * value.square().sum() for value in values.values()]
        if (loss := torch.stack(terms).sum()).isfinite():
            loss.backward()
            self._optimiser.step()
        self._optimiser.zero_grad()
