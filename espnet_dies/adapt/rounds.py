"""Decoding and learning in turn: with one model, by cross-validation, or with bagged models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import Adaptation, average
from espnet_dies.adapt.knobs import KnobSearch
from espnet_dies.adapt.labels import Label, list_length, make_label
from espnet_dies.adapt.learner import Learner
from espnet_dies.adapt.method import Method
from espnet_dies.adapt.speech import Speech, by_speaker
from espnet_dies.asr.fast.beam_search import Hypothesis

BAG_SHARE = 2 / 3
LABEL_BEAM = 4


@dataclass(frozen=True)
class Split:
    learns: list[Speech]
    decodes: list[Speech]


@dataclass(frozen=True)
class Adapted:
    speakers: dict[str, Adaptation]  # The mean over the splits.
    held_out: list[tuple[Adaptation, list[Speech]]]  # Utterances, with one that never heard them.


def splits(speech: Sequence[Speech], method: Method) -> list[Split]:
    """Each speaker's recordings are dealt out evenly. Copies of one recording stay together."""
    rng, folds = np.random.default_rng(method.seed), dict[str, int]()
    bags: list[set[str]] = [set() for _ in range(method.bags)]
    for own in by_speaker(speech).values():
        digests = sorted({s.digest for s in own})
        for digest in rng.permutation(digests).tolist():
            folds.setdefault(digest, len(folds) % method.folds)
        for bag in bags:
            bag.update(rng.permutation(digests)[: math.ceil(BAG_SHARE * len(digests))].tolist())
    if method.bags > 1:
        return [Split([s for s in speech if s.digest in bag], list(speech)) for bag in bags]
    if method.folds == 1:
        return [Split(list(speech), list(speech))]
    return [
        Split(*([s for s in speech if (folds[s.digest] == k) == held] for held in (False, True)))
        for k in sorted(set(folds.values()))
    ]


def label(
    model: Adaptable, method: Method, decoders: Sequence[tuple[Learner, Sequence[Speech]]]
) -> dict[str, Label]:
    """Each learner decodes its utterances, unless references leave nothing to decode for."""
    length = list_length(method)
    decoding = model.decoding.model_copy(update={"beam_size": max(LABEL_BEAM, length)})
    lists: dict[Speech, list[list[Hypothesis]]] = {s: [] for _, speech in decoders for s in speech}
    for learner, speech in decoders:
        wanted = (s for s in speech if s.reference is None or method.criterion != "likelihood")
        for speaker, own in by_speaker(wanted).items():
            features = [s.features for s in own]
            found = model.decode(features, learner.adaptation(speaker), length, decoding)
            for s, listed in zip(own, found, strict=True):
                lists[s].append(listed)
    return {s.id: make_label(model, method, found, s.reference) for s, found in lists.items()}


def run_rounds(
    model: Adaptable,
    method: Method,
    speech: Sequence[Speech],
    search: KnobSearch,
    voices: Mapping[str, Tensor],
) -> Adapted:
    decoders = [
        (Learner(model, method, split.learns, search, voices), split.decodes)
        for split in splits(speech, method)
    ]
    for _ in range(method.rounds if decoders[0][0].has_values else 0):
        labels = label(model, method, decoders)
        for learner, _ in decoders:
            learner.learn(labels)
    speakers = {
        speaker: average([learner.adaptation(speaker) for learner, _ in decoders])
        for speaker in by_speaker(speech)
    }
    held_out = [
        (learner.adaptation(speaker), own)
        for learner, decodes in (decoders if method.folds > 1 else ())
        for speaker, own in by_speaker(decodes).items()
    ]
    return Adapted(speakers, held_out)
