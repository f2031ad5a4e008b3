"""Bringing a model that was trained elsewhere into a run directory."""

import io
import tempfile
from pathlib import Path

import numpy as np
from espnet2.main_funcs.pack_funcs import unpack
from espnet2.tasks.asr import ASRTask
from espnet2.utils.get_default_kwargs import get_default_kwargs

from espnet_dies.asr.checkpoints import load, locate, save
from espnet_dies.asr.frontend import LEARNT, learnt_weights
from espnet_dies.asr.model import (
    SIDE_FILES,
    STATS,
    Model,
    count_parameters,
    load_stock,
    resolve,
    side_files,
)
from espnet_dies.asr.training_config import PLACES, stock_defaults
from espnet_dies.errors import UserError, reason
from espnet_dies.files import Tree, read_yaml, user_path, write, write_yaml
from espnet_dies.inputs import is_pretrained, takes_features
from espnet_dies.search.job import CONFIG, WEIGHTS
from espnet_dies.trees import flatten, with_values

# In the order that ESPnet's recipes prefer them.
WEIGHT_FILES = (WEIGHTS, "valid.acc.ave.pth", "valid.*.ave.pth", "valid.*.best.pth", "latest.pth")
REMEDY = "give an ESPnet experiment folder, a packed model or an espnet_model_zoo name"


def _locate(name: str, scratch: Path) -> tuple[Path, Path]:
    path = user_path(name)
    if found := locate(path, WEIGHT_FILES, REMEDY):
        return found
    if not path.exists() and "://" not in name:
        # A mistyped path must not be sent to a model hub.
        top = path.parts[0]
        if path.is_absolute() or path.suffix == ".zip" or top == ".." or Path(top).exists():
            raise UserError(f"{name}: no such file or folder; {REMEDY}")
    try:
        if path.is_file():
            files = unpack(path, scratch)
        else:
            from espnet_model_zoo.downloader import ModelDownloader

            files = ModelDownloader().download_and_unpack(name, quiet=True)
        return Path(files["asr_train_config"]), Path(files["asr_model_file"])
    except Exception as error:
        raise UserError(
            f"{name}: cannot be read as an ASR model ({reason(error)}); {REMEDY}"
        ) from None


def _statistics(weights: Path) -> bytes:
    """The weights hold the statistics, so their own file, often left behind, is not needed."""
    try:
        mean, std = (load(weights)[f"normalize.{key}"].double().numpy() for key in ("mean", "std"))
    except Exception as error:
        raise UserError(f"{weights}: holds no readable weights ({error!r:.100})") from None
    buffer = io.BytesIO()
    np.savez(buffer, count=1, sum=mean, sum_square=std**2 + mean**2)
    return buffer.getvalue()


def _set_frontend_apart(model: Model, config: Tree, name: str) -> Tree:
    if model.frontend is None or not count_parameters(model.frontend):
        return config
    if not is_pretrained(config):
        raise UserError(f"{name}: its front end has trained weights; give a model with a fixed one")
    frontend, model.frontend = model.frontend, None
    config = config | {"input_size": frontend.output_size(), "freeze_param": ["frontend"]}
    learnt = learnt_weights(frontend, config, name)
    return config | {LEARNT: learnt} if learnt else config


def import_model(name: str, folder: Path) -> Tree:
    with tempfile.TemporaryDirectory() as scratch:
        config_file, weights = _locate(name, Path(scratch))
        defaults, given = stock_defaults(), read_yaml(config_file)
        config = defaults | {
            key: given[key] for key in given.keys() & defaults.keys() - set(PLACES)
        }
        if config["decoder"] == "transducer" or config["model"] != "espnet":
            raise UserError(f"{name}: is not a hybrid CTC/attention model, so it cannot teach one")
        if takes_features(config):
            config |= {"frontend": None, "frontend_conf": {}}
        for part in ASRTask.class_choices_list:
            if part.name in ("encoder", "decoder") and config[part.name]:  # Spell out their sizes.
                key, stock = (
                    f"{part.name}_conf",
                    get_default_kwargs(part.get_class(config[part.name])),
                )
                config[key] = with_values(stock, flatten(config[key]))
        for key, place in side_files(config).items():
            # Recipes write these paths relative to their own folder, above the experiment's.
            roots = (*config_file.absolute().parents, Path())
            found = next((root / place for root in roots if (root / place).is_file()), None)
            if key == STATS:
                write(folder / SIDE_FILES[key], _statistics(weights))
            elif found:
                write(folder / SIDE_FILES[key], found.read_bytes())
            else:
                raise UserError(f"{config_file}: {key}: {place} is missing; put it back")
            config = with_values(config, {key: SIDE_FILES[key]})
        model = load_stock(resolve(config, folder), weights)
    config = _set_frontend_apart(model, config, name)
    save(folder / WEIGHTS, model.state_dict())
    write_yaml(folder / CONFIG, config)
    return config
