"""`espnet-dies init`: a commented search config for a training config. Needs no ESPnet."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from espnet_dies.errors import UserError
from espnet_dies.files import Tree, read_yaml, write
from espnet_dies.inputs import is_pretrained, takes_features
from espnet_dies.search.blueprint import size_genes
from espnet_dies.search.request import find_config
from espnet_dies.trees import flatten, with_values

# ESPnet's defaults, for the sizes that a config leaves unsaid.
_ATTENTION = {"attention_heads": 4, "linear_units": 2048, "num_blocks": 6}
_RNN = {"num_layers": 4, "hidden_size": 320, "output_size": 320}
SIZES: dict[tuple[str, str], Tree] = {
    ("encoder", "rnn"): _RNN,
    ("encoder", "vgg_rnn"): _RNN,
    ("encoder", "transformer"): _ATTENTION | {"output_size": 256},
    ("encoder", "conformer"): _ATTENTION | {"output_size": 256},
    ("decoder", "rnn"): {"num_layers": 1, "hidden_size": 320},
    ("decoder", "transformer"): _ATTENTION,
}

TEMPLATE = """\
# A search that starts from {name}.
# `espnet-dies search ... --dry_run` checks it, and estimates its time and disk.
asr_config: {path}
decode_config: decode_asr.yaml # Beam 20 and CTC weight 0.5, unless you have a file of that name.
{asr}
# Tokens are characters unless the training config gives others. To use BPE, set `nbpe`, or give
# asr.sh's files as `bpemodel` and `token_list` under `asr`.
# nbpe: 500
# lm: exp/lm_train # A language model for the test sets, with the same tokens ...
# decode: {{lm_weight: 0.3}} # ... and its weight.

population: 8
generations: 5
sigma: 0.4 # The first step size.
seed: 0
# max_params: 50% # A budget: a count such as 5M, or a share of the initial model.
# subset: 2000 # Search on this many utterances; only the finalists train on all.
# time_limit: 12h

objective:
    metric: cer # Or wer.
    selection: pareto # Keep a model at every size, from small to accurate.
    loss_weight: 20 # Break near ties by the dev loss.

# A child starts from an ancestor's weights, and the best ancestor teaches it.
mode: enc+dec
teacher_rule: best
teaching: {{mu: 0.2, lam: 0.3, temperature: 2, ctc: 0.5, input: augmented}}
inherit: {{weights: true, epochs: 20%}} # Of max_epoch.
training: {{refit: true{rate}}}
early_stop: {{after: 0.5}} # Give up on a child that is far behind at half time.
finish: {{epochs: 100%, values: {{teaching.mu: 0}}}} # The winner trains on.
{augment}
# Any value that the training config states can be a gene. A width's step suits the heads.
genes:
{genes}
"""
AUGMENT = "augment: {stretch: 0.1, time_mask: 0.05, band_mask: 0.15} # It has no specaug.\n"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(part)}" for key, part in value.items()) + "}"
    is_word = isinstance(value, str) and re.fullmatch(
        r"[a-z_]+(\.[a-z_]+)+|log|logit|int|odd", value
    )
    return str(value) if is_word else json.dumps(value, ensure_ascii=False)


def _additions(asr: Tree) -> Tree:
    """What the config leaves to asr.sh or to ESPnet's defaults, and the search must know."""
    known, added = flatten(asr), dict[str, Any]()
    for part in ("encoder", "decoder"):
        sizes = SIZES.get((part, str(asr.get(part, "rnn" if part == "encoder" else None))), {})
        added |= {f"{part}_conf.{key}": value for key, value in sizes.items()}
    added["normalize"] = "global_mvn"
    added = {path: value for path, value in added.items() if path not in known}
    if is_pretrained(asr) and not asr.get("freeze_param"):
        added["freeze_param"] = ["frontend"]
    return with_values({}, added)


def _depths(asr: Tree, part: str, depth: int) -> list[int] | None:
    """None where a setting lists a value for each block, which fixes their number."""
    lists = {
        k: v for k, v in asr[f"{part}_conf"].items() if isinstance(v, list) and k != "subsample"
    }
    tapped = lists.pop("interctc_layer_idx", [])
    if any(len(v) == depth for v in lists.values()) or "_conv" in str(asr.get(part)):
        return None
    return [max(tapped, default=0) + 1, depth + max(depth // 2, 1)]


def _genes(asr: Tree) -> Iterator[tuple[str, Tree]]:
    known = flatten(asr)
    for name, gene in size_genes(asr):
        low, high = gene.range or (0, 0)
        span = [int(low), 2 * int(high)]
        yield (
            name,
            {"path": gene.path, "range": span, "scale": "log", "type": "int", "step": gene.step},
        )
    for path, value in known.items():
        part, _, key = path.partition("coder_conf.")
        name = f"{part}c_{key}"
        if (
            part not in ("en", "de")
            or isinstance(value, bool)
            or not isinstance(value, int | float)
        ):
            continue
        if key in ("num_layers", "num_blocks"):
            if depths := _depths(asr, f"{part}coder", int(value)):
                yield name, {"path": path, "range": depths, "type": "int"}
        elif key.endswith("_kernel") and value % 2 and value > 3:
            yield name, {"path": path, "range": [3, 2 * value + 1], "type": "odd"}
        elif key in ("dropout", "dropout_rate") and 0.02 <= value <= 0.5:
            yield name, {"path": path, "range": [0.02, 0.5], "scale": "log"}
    if isinstance(weight := known.get("model_conf.ctc_weight"), float) and 0.05 <= weight <= 0.95:
        yield "mtlalpha", {"path": "model_conf.ctc_weight", "range": [0.05, 0.95], "scale": "logit"}
    if "optim_conf.lr" in known:
        yield "rate", {"path": "training.inherited_rate", "range": [0.02, 2], "scale": "log"}
    yield "mu", {"path": "teaching.mu", "range": [0.01, 0.9], "scale": "logit"}
    yield "lambda", {"path": "teaching.lam", "range": [0.01, 0.99], "scale": "logit"}
    yield "temperature", {"path": "teaching.temperature", "range": [1, 20], "scale": "log"}


def search_template(name: str, out: Path | None = None) -> str:
    """Also written to `out`, if given, which must not exist."""
    path = find_config(name)
    asr = read_yaml(path)
    if not {"encoder", "encoder_conf", "decoder", "optim"} & asr.keys():
        raise UserError(f"{path}: names no encoder, decoder or optimiser; give a training config")
    if asr.get("decoder") == "transducer" or asr.get("joint_network_conf"):
        raise UserError(f"{path}: transducers are not supported; give a hybrid CTC/attention model")
    if out and out.exists():
        raise UserError(f"{out}: exists already; choose another --out, or delete it")
    added = _additions(asr)
    whole = with_values(asr, flatten(added))
    has_rate = "optim_conf.lr" in flatten(whole)
    is_plain = not (asr.get("specaug") or is_pretrained(asr) or takes_features(asr))
    lines = "".join(f"    {key}: {_flow(value)}\n" for key, value in added.items())
    text = TEMPLATE.format(
        name=_flow(path.name),
        path=_flow(os.path.relpath(path, out.parent) if out else str(path.absolute())),
        asr=f"asr: # Changes to it. These spell out what ESPnet or asr.sh would fill in.\n{lines}"
        if lines
        else "asr: {} # Changes to it, such as {max_epoch: 20}.\n",
        rate=", inherited_rate: 0.5" * has_rate,
        augment=AUGMENT * is_plain,
        genes="\n".join(f"    {name}: {_flow(gene)}" for name, gene in _genes(whole)),
    )
    if out:
        write(out, text)
    return text
