"""An adaptation folded into the weights, as an export that stock ESPnet loads."""

import tempfile
from pathlib import Path

import torch

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import BIAS, OUTPUT_BIAS, OUTPUT_MATRIX, Adaptation
from espnet_dies.asr.checkpoints import save
from espnet_dies.asr.export import Layer, absorb, export_model, input_layers
from espnet_dies.asr.fast.decoder import FastRNNDecoder
from espnet_dies.asr.model import Model, copy_side_files
from espnet_dies.errors import UserError
from espnet_dies.files import Tree, read_yaml, write_yaml
from espnet_dies.search.job import CONFIG, WEIGHTS


def _unfoldable(what: str) -> UserError:
    return UserError(
        f"this model has no layer to take in a transform of {what}; give the adaptation to "
        "'transcribe --adaptation', or adapt with --method map"
    )


def _output_layers(model: Model, config: Tree) -> list[Layer]:
    """Those that read the encoder output, or a context: its mean under weights that sum to 1."""
    decoder, layers = model.decoder, list[Layer]()
    linear = [model.ctc.ctc_lo] if model.ctc is not None else []
    if getattr(model.encoder, "interctc_use_conditioning", False):
        raise _unfoldable("the encoder output")
    if isinstance(decoder, FastRNNDecoder):
        linear.append(decoder.att_list[0].mlp_enc)
        layers.append(
            (decoder.decoder[0].weight_ih[:, decoder.dunits :], decoder.decoder[0].bias_ih)
        )
        if decoder.context_residual:
            layers.append((decoder.output.weight[:, decoder.dunits :], decoder.output.bias))
    elif config["decoder"] == "transformer" and decoder is not None:
        linear += [m for d in decoder.decoders for m in (d.src_attn.linear_k, d.src_attn.linear_v)]
    elif decoder is not None:
        raise _unfoldable("the encoder output")
    return layers + [(layer.weight, layer.bias) for layer in linear]


@torch.no_grad()
def export_adapted(folder: Path, adaptation: Adaptation, out: Path, how: str) -> None:
    """The adaptation must not clean the features."""
    adaptable, config, offsets = Adaptable(folder), read_yaml(folder / CONFIG), adaptation.offsets
    model = adaptable.model
    for key, weight in adaptable.weights().items():
        weight.add_(offsets.get(key, 0))
    if OUTPUT_MATRIX in offsets:
        matrix = offsets[OUTPUT_MATRIX] + torch.eye(len(offsets[OUTPUT_MATRIX]))
        absorb(_output_layers(model, config), matrix, offsets[OUTPUT_BIAS])
    if adaptation.moves_features:
        if config["preencoder"] not in (None, "linear"):
            raise _unfoldable("the features")
        width = len(offsets[BIAS]) if BIAS in offsets else model.frontend.output_size()
        layers, config = input_layers(model, config, width)
        absorb(layers, *adaptable.feature_map(adaptation, width))
    model.normalize = adaptable.normaliser
    card = dict(adaptable.card)
    scores = {f"{name}, as {card['id']}": rates for name, rates in card["scores"].items()}
    card |= {"id": f"{card['id']}, {how}", "scores": scores}
    with tempfile.TemporaryDirectory() as scratch:
        copy_side_files(config, folder, Path(scratch))
        write_yaml(Path(scratch, CONFIG), config)
        save(Path(scratch, WEIGHTS), model.state_dict())
        export_model(Path(scratch), out, adaptable.decoding, card, folder)
