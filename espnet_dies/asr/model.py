"""Building, saving and loading stock ESPnet models."""

import argparse
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from espnet2.asr.ctc import CTC
from espnet2.legacy.nets.pytorch_backend.rnn.encoders import RNNP
from espnet2.tasks.asr import ASRTask

from espnet_dies import files
from espnet_dies.asr.checkpoints import load
from espnet_dies.asr.fast.decoder import FastRNNDecoder
from espnet_dies.asr.fast.encoder import FastRNNEncoder
from espnet_dies.asr.language_model import load_language_model
from espnet_dies.errors import UserError, examples, reason
from espnet_dies.files import Tree, read_yaml, write
from espnet_dies.search.job import CONFIG, WEIGHTS
from espnet_dies.trees import flatten, with_values

type Model = Any  # An `ESPnetASRModel`; ESPnet ships no types.
type Weights = dict[str, torch.Tensor]

# Config keys that name a file. Ours are relative to the config's folder, so that it can move.
STATS = "normalize_conf.stats_file"
SIDE_FILES = {STATS: "feats_stats.npz", "bpemodel": "bpe.model", "non_linguistic_symbols": "nlsyms"}

# ESPnet logs through the root logger, which would otherwise install a handler of its own.
logging.getLogger().addHandler(SILENCER := logging.NullHandler())


def side_files(config: Tree) -> dict[str, str]:
    flat = flatten(config)
    return {key: flat[key] for key in SIDE_FILES if flat.get(key)}


def resolve(config: Tree, folder: Path) -> Tree:
    return with_values(config, {k: str(folder / name) for k, name in side_files(config).items()})


def copy_side_files(config: Tree, source: Path, target: Path) -> None:
    for name in side_files(config).values():
        write(target / name, (source / name).read_bytes())


def build_stock(config: Tree) -> Model:
    return ASRTask.build_model(argparse.Namespace(**deepcopy(config)))


def _in_float32(layer: torch.nn.Linear, x: torch.Tensor) -> torch.Tensor:
    """Under autocast, stock would take CTC's log softmax in half precision."""
    with torch.autocast(x.device.type, enabled=False):
        return torch.nn.functional.linear(x.float(), layer.weight, layer.bias)


def use_fast_modules(model: Model) -> None:
    """For a CPU."""
    for module, fast in ((model.encoder, FastRNNEncoder), (model.decoder, FastRNNDecoder)):
        if fast.replaces(module):
            module.__class__ = fast


def accelerate(model: Model, device: str = "cpu", fast: bool = True) -> Model:
    """Make the model take cached features, and swap in the fast modules that fit."""
    if model.frontend is not None:
        model.frontend.forward = lambda features, lengths: (features, lengths)
    if fast and device == "cpu":
        use_fast_modules(model)
    if model.ctc is not None:
        model.ctc.ctc_lo.forward = partial(_in_float32, model.ctc.ctc_lo)
    model.error_calculator = None
    return model.to(device)


def count_parameters(model: Model) -> int:
    """A frozen front end is counted apart."""
    named = model.named_parameters()
    return sum(weight.numel() for name, weight in named if not name.startswith("frontend."))


def size_of(config: Tree) -> int:
    """Counts parameters without allocating them; 0 for a config that ESPnet cannot build."""
    try:
        with torch.device("meta"):
            return count_parameters(build_stock(config | {"normalize": None, "init": None}))
    except Exception:  # Its evaluation meets the same error, and records it.
        return 0


def lecun_init(model: Model) -> None:
    """The 2020 recipe's initialisation, which ESPnet has since dropped."""
    for name, weight in model.named_parameters():
        if weight.dim() > 1:
            is_embedding = name == "decoder.embed.weight"
            weight.data.normal_(0, 1 if is_embedding else 1 / math.sqrt(weight[0].numel()))
        elif "bias" in name:
            weight.data.zero_()
            if name.startswith("decoder.") and name.endswith("bias_ih"):
                weight.data[len(weight) // 4 : len(weight) // 2] = 1  # The forget gate.


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode, including the two dropouts that stock leaves on."""
    rates = [
        (module, name, getattr(module, name))
        for module in model.modules()
        for kind, name in ((RNNP, "dropout"), (CTC, "dropout_rate"))
        if isinstance(module, kind)
    ]
    was_training = model.training
    for module, name, _ in rates:
        setattr(module, name, 0.0)
    try:
        with torch.no_grad():
            model.eval()
            yield
    finally:
        model.train(was_training)
        for module, name, rate in rates:
            setattr(module, name, rate)


def load_stock(config: Tree, weights: Path) -> Model:
    """Unlike ESPnet's loader, this insists that every weight is matched."""
    try:
        model = build_stock(config | {"init": None})
        missing, unused = model.load_state_dict(load(weights), strict=False)
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise UserError(f"{weights}: does not load with its config ({reason(error)})") from None
    if missing or unused:
        raise UserError(f"{weights}: does not match its config ({examples(missing + unused)})")
    return model.eval()


def digest(folder: Path) -> str:
    return files.digest(folder / WEIGHTS)


def read_config(folder: Path) -> Tree:
    return resolve(read_yaml(folder / CONFIG), folder)


def load_model(folder: Path, device: str = "cpu", lm_folder: Path | None = None) -> Model:
    """With the language model in `lm_folder`, or in its own, if there is one."""
    model = accelerate(load_stock(read_config(folder), folder / WEIGHTS), device)
    # Not as a submodule: it is no part of the model's weights or size.
    object.__setattr__(model, "language_model", load_language_model(lm_folder or folder))
    return model
