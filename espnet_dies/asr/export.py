"""A model folder that stock ESPnet loads from anywhere."""

from pathlib import Path

import torch
from espnet2.asr.encoder.rnn_encoder import RNNEncoder
from espnet2.asr.preencoder.linear import LinearProjection
from torch import Tensor

from espnet_dies.asr.checkpoints import save
from espnet_dies.asr.decoding import fit_decoding
from espnet_dies.asr.frontend import with_frontend
from espnet_dies.asr.model import (
    Model,
    copy_side_files,
    count_parameters,
    load_stock,
    read_config,
)
from espnet_dies.files import Tree, read_yaml, write, write_json, write_yaml
from espnet_dies.search.job import CARD, CONFIG, DECODING, LM_CONFIG, LM_WEIGHTS, WEIGHTS
from espnet_dies.search.model_card import model_card
from espnet_dies.settings import Decoding
from espnet_dies.trees import with_values

type Layer = tuple[Tensor, Tensor]  # The weights that read some vector, and their bias.


def input_layers(model: Model, config: Tree, width: int) -> tuple[list[Layer], Tree]:
    """The layers that read the features. A model that has none gains one, in a new config."""
    if model.preencoder is None and isinstance(model.encoder, RNNEncoder):
        first = next(m for m in model.encoder.modules() if isinstance(m, torch.nn.RNNBase))
        return [(w[0], w[2]) for w in first.all_weights[: 1 + first.bidirectional]], config
    if model.preencoder is None:
        sizes = {"input_size": width, "output_size": width}
        config = config | {"preencoder": "linear", "preencoder_conf": sizes}
        model.preencoder = LinearProjection(**sizes)
        model.preencoder.linear_out.weight.copy_(torch.eye(width))
        model.preencoder.linear_out.bias.zero_()
    return [(model.preencoder.linear_out.weight, model.preencoder.linear_out.bias)], config


def absorb(layers: list[Layer], matrix: Tensor, shift: Tensor) -> None:
    for weight, bias in layers:
        bias.add_(weight.double() @ shift.double())
        weight.copy_(weight.double() @ matrix.double())


@torch.no_grad()
def _fold_statistics(model: Model, config: Tree) -> Tree:
    """Stock looks for a statistics file in the working directory, so the first layer takes them."""
    norm, model.normalize = model.normalize, None
    scale = 1 / norm.std if norm.norm_vars else torch.ones_like(norm.std)
    shift = -norm.mean * scale * norm.norm_means
    config = config | {"normalize": None, "normalize_conf": {}}
    layers, config = input_layers(model, config, len(scale))
    absorb(layers, scale.diag(), shift)
    return config


def export_model(folder: Path, out: Path, decoding: Decoding, card: Tree, lm_folder: Path) -> None:
    config, model = read_yaml(folder / CONFIG), load_stock(read_config(folder), folder / WEIGHTS)
    if config["normalize"] == "global_mvn" and config["preencoder"] in (None, "linear"):
        config = _fold_statistics(model, config)
    if config["encoder"] in ("rnn", "vgg_rnn"):  # Stock keeps this dropout on when it decodes.
        config = with_values(config, {"encoder_conf.dropout": 0.0})
    config = with_frontend(model, config)
    (out / WEIGHTS).unlink(missing_ok=True)  # Never an old model under a new config.
    card, decoding = card | {"params": count_parameters(model)}, fit_decoding(decoding, model)
    write_json(out / CARD, card)
    write(out / "README.md", model_card(card, decoding, config))
    copy_side_files(config, folder, out)
    for name in (LM_WEIGHTS, LM_CONFIG):
        (out / name).unlink(missing_ok=True)
        if (lm_folder / name).exists():
            write(out / name, (lm_folder / name).read_bytes())
    write_yaml(out / CONFIG, config)
    write_yaml(out / DECODING, decoding.model_dump())
    save(out / WEIGHTS, model.state_dict())
