"""An ESPnet language model, kept as two files beside the model that it is fused with."""

import argparse
from pathlib import Path
from typing import Any

from espnet2.tasks.lm import LMTask

from espnet_dies.asr.checkpoints import load, locate, save
from espnet_dies.errors import UserError, reason
from espnet_dies.files import Tree, read_yaml, user_path, write_yaml
from espnet_dies.search.job import LM_CONFIG, LM_WEIGHTS

WEIGHT_FILES = ("valid.loss.ave.pth", "valid.loss.best.pth", "latest.pth")
KEYS = ("token_list", "token_type", "init", "lm", "lm_conf", "model", "model_conf")


def _build(config: Tree, weights: Path) -> Any:
    model = LMTask.build_model(argparse.Namespace(**config))
    model.load_state_dict(load(weights))
    return model.eval()


def load_language_model(folder: Path) -> Any:
    """A scorer for the beam search, or None if `folder` holds no language model."""
    if not (folder / LM_CONFIG).exists():
        return None
    return _build(read_yaml(folder / LM_CONFIG), folder / LM_WEIGHTS).lm


def import_language_model(name: str, tokens: list[str], folder: Path) -> None:
    remedy = "give the folder that lm_train wrote, or a .pth file in it"
    if not (found := locate(user_path(name), WEIGHT_FILES, remedy)):
        raise UserError(f"lm: {name}: no such folder; {remedy}")
    given = read_yaml(found[0])
    if "lm_conf" not in given:
        raise UserError(f"lm: {name}: is not an ESPnet language model; {remedy}")
    if given["token_list"] != tokens:
        raise UserError(
            f"lm: {name}: has other tokens than the recogniser; give the search the token list "
            "that it was trained with, as asr.token_list=FILE (and asr.bpemodel=FILE for BPE)"
        )
    config = {key: given[key] for key in KEYS if key in given}
    try:
        model = _build(config, found[1])
    except Exception as error:
        raise UserError(f"{found[1]}: does not load with its config ({reason(error)})") from None
    save(folder / LM_WEIGHTS, model.state_dict())
    write_yaml(folder / LM_CONFIG, config)
