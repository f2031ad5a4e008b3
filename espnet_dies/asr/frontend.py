"""A config's front end, from samples to features. Its weights, if it has any, never train."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from espnet2.tasks.asr import ASRTask

from espnet_dies.corpus.archives import read_features
from espnet_dies.corpus.audio import Samples, read_audio, sharing_pipes
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError
from espnet_dies.files import Tree
from espnet_dies.inputs import is_pretrained, sample_rate, takes_features

# Shorter audio is padded with silence: convolutional encoders need some 15 frames.
SHORTEST_SECONDS = 0.2
# A key of ours: the few weights that a user's model learnt inside its pretrained front end.
LEARNT = "frontend_weights"
MOST_LEARNT = 10_000


def frontend_key(config: Tree) -> str:
    settings = [config["frontend"], config["frontend_conf"], config.get("speech_volume_normalize")]
    settings += [config[LEARNT]] if LEARNT in config else []
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def build_frontend(config: Tree) -> Any:
    (choices,) = (c for c in ASRTask.class_choices_list if c.name == "frontend")
    module = choices.get_class(config["frontend"])(**config["frontend_conf"]).eval()
    learnt = {name: torch.tensor(values) for name, values in config.get(LEARNT, {}).items()}
    module.load_state_dict(learnt, strict=False)
    return module


def with_frontend(model: Any, config: Tree) -> Tree:
    """Give a model back the pretrained front end that it trained without; returns its config."""
    if not is_pretrained(config):
        return config
    model.frontend = build_frontend(config)
    return config | {"input_size": None}


def learnt_weights(trained: torch.nn.Module, config: Tree, name: str) -> Tree:
    """Where `trained` differs from the published front end, as in S3PRL's sum over layers."""
    published = build_frontend(config).state_dict()
    learnt = {k: v for k, v in trained.state_dict().items() if not torch.equal(v, published[k])}
    if sum(tensor.numel() for tensor in learnt.values()) > MOST_LEARNT:
        raise UserError(f"{name}: its front end was fine-tuned; give a model that kept it frozen")
    return {key: tensor.tolist() for key, tensor in learnt.items()}


class Frontend:
    def __init__(self, config: Tree) -> None:
        self.rate, self._peak = sample_rate(config), config.get("speech_volume_normalize")
        self._width = config["input_size"] if takes_features(config) else None
        self._device = "cuda" if is_pretrained(config) and torch.cuda.is_available() else "cpu"
        self._module = None if takes_features(config) else build_frontend(config).to(self._device)

    @torch.no_grad()
    def __call__(self, samples: Samples) -> Matrix:
        if self._module is None:
            raise UserError(
                "this model takes dumped features, not audio; give it a data directory with "
                "feats.scp, as in 'espnet-dies score MODEL --data DIR'"
            )
        samples = np.pad(samples, (0, max(0, int(SHORTEST_SECONDS * self.rate) - len(samples))))
        if self._peak and samples.any():
            samples = samples * self._peak / np.abs(samples).max()
        batch = torch.from_numpy(samples)[None], torch.tensor([len(samples)])
        features, _ = self._module(*(tensor.to(self._device) for tensor in batch))
        matrix: Matrix = features[0].cpu().numpy()
        return matrix

    def over(self, data: DataSet) -> Iterator[Matrix]:
        sources = (utterance.source for utterance in data.utterances)
        if data.width is None:
            return (self(read_audio(source, self.rate)) for source in sharing_pipes(sources))
        if data.width != self._width:
            wanted = f"features of width {self._width}" if self._width else "audio in wav.scp"
            raise UserError(
                f"{data.folder}: holds features of width {data.width}; give this model {wanted}"
            )
        return (read_features(source.place) for source in sources)
