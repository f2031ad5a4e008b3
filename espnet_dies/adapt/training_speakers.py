"""What the training speakers give: eigenvoices and clusters, and speaker-adaptive training."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import Knobs
from espnet_dies.adapt.folding import export_adapted
from espnet_dies.adapt.knobs import KnobSearch
from espnet_dies.adapt.learner import Learner
from espnet_dies.adapt.method import Method
from espnet_dies.adapt.rounds import label, run_rounds
from espnet_dies.adapt.speakers import fit_method
from espnet_dies.adapt.speech import hear, sample
from espnet_dies.adapt.storage import write_voices
from espnet_dies.corpus.data_dir import DataSet

EIGENVOICES, CLUSTERS = 8, 4
MOST_SPEAKERS, MOST_FRAMES = 200, 6000  # Of each speaker.
SPEAKER_TRANSFORM = Method(change=("warp", "full"), structural=False, rounds=1)
# A model fits its training speakers too well to show how voices differ, so each one also stands
# for a longer and a shorter vocal tract.
TRACTS = (-0.15, 0, 0.15)
SAT_RATE = 0.3

log = logging.getLogger(__name__)


def summarise_voices(transforms: Tensor) -> dict[str, Tensor]:
    """The mean transform and the principal components at unit variance; and Ward's clusters."""
    rows = transforms.flatten(1)
    _, strengths, directions = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    components = (strengths[:, None] * directions / len(rows) ** 0.5)[:EIGENVOICES]
    member = fcluster(linkage(rows.numpy(), "ward"), CLUSTERS, "maxclust")
    return {
        "voices": torch.cat([rows.mean(0)[None], components]).view(-1, *transforms.shape[1:]),
        "clusters": torch.stack([transforms[member == c].mean(0) for c in np.unique(member)]),
    }


def learn_voices(folder: Path, train: DataSet) -> None:
    """Writes the model's voices file, from each speaker's transform."""
    model, chosen = Adaptable(folder), sorted(train.speakers)
    chosen = chosen[:: -(-len(chosen) // MOST_SPEAKERS)]
    method, transforms, means = fit_method(model, SPEAKER_TRANSFORM), [], []
    for speaker in chosen:
        own = replace(train, utterances=tuple(u for u in train.utterances if u.speaker == speaker))
        speech = sample(hear(model, own, own.texts), MOST_FRAMES)
        learnt = run_rounds(model, method, speech, KnobSearch(model, method), {}).speakers[speaker]
        means.append(torch.cat([model.normalise(s.features) for s in speech]).mean(0))
        for warp in TRACTS if model.spectra else [0]:
            knobs = Knobs(warp=learnt.knobs.warp + warp)
            matrix, bias = model.feature_map(replace(learnt, knobs=knobs), width := len(means[0]))
            transforms.append(torch.column_stack([matrix - torch.eye(width), bias]))
    voices = summarise_voices(torch.stack(transforms)) | {"mean": torch.stack(means).mean(0)}
    write_voices(folder, voices, len(chosen))


def train_adaptively(folder: Path, train: DataSet, out: Path, epochs: int, seed: int = 0) -> None:
    """Trains the weights with each speaker's own transform in front, and exports the weights."""
    model = Adaptable(folder)
    schedule = {"rounds": epochs, "passes": 1, "steps": 1, "rate": SAT_RATE, "seed": seed}
    method = fit_method(model, SPEAKER_TRANSFORM).model_copy(update=schedule)
    speech = hear(model, train, train.texts)
    learner = Learner(model, method, speech, KnobSearch(model, method), {}, ["weights"])
    labels = label(model, method, [(learner, speech)])
    for epoch in range(1, epochs + 1):
        learner.learn(labels)
        log.info("Speaker-adaptive training: epoch %d of %d", epoch, epochs)
    export_adapted(folder, learner.shared(), out, "with speaker-adaptive training")
