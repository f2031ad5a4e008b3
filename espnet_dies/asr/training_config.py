"""Checking an ESPnet training config, and completing it with stock's defaults."""

import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from espnet2.asr.ctc import CTC
from espnet2.asr.decoder.rnn_decoder import build_attention_list
from espnet2.tasks.abs_task import optim_classes, scheduler_classes
from espnet2.tasks.asr import ASRTask
from pydantic import Field

from espnet_dies.asr.frontend import LEARNT, build_frontend
from espnet_dies.asr.model import (
    build_stock,
    count_parameters,
)
from espnet_dies.asr.optimisers import build_optimiser, build_scheduler, fit_schedule
from espnet_dies.errors import UserError, reason, refuse, suggest
from espnet_dies.files import Tree
from espnet_dies.inputs import PRETRAINED, is_pretrained, takes_features
from espnet_dies.search.config import MAX_PARAMS
from espnet_dies.settings import Settings
from espnet_dies.validation import validate

# `asr_train` writes these into an experiment's config.yaml, but does not take them back.
BOOKKEEPING = ("config", "print_config", "required", "version", "distributed")
# These hold paths on the machine where a config was first used.
PLACES = (
    *("output_dir", "train_shape_file", "valid_shape_file"),
    *("train_data_path_and_name_and_type", "valid_data_path_and_name_and_type"),
)
# These would change what stock trains, and our trainer does not act on them.
UNSUPPORTED = (
    *("init_param", "pretrain_path", "use_adapter", "grad_noise"),
    *("rir_scp", "noise_scp", "aux_ctc_tasks", "num_iters_per_epoch", "iterator_type"),
    *("model", "preprocessor", "preprocessor_conf", "joint_net_conf", "train_dtype"),
)


class _TrainerKeys(Settings):
    """The keys that our trainer reads. Stock's parser does not check values from a file."""

    max_epoch: int = Field(ge=1, strict=True)
    patience: int | None = Field(ge=0, strict=True)
    batch_size: int = Field(ge=1, strict=True)
    batch_bins: int = Field(ge=1, strict=True)
    accum_grad: int = Field(ge=1, strict=True)
    grad_clip: float = Field(gt=0, strict=True)
    keep_nbest_models: int | list[int]
    best_model_criterion: list[tuple[str, str, str]] = Field(min_length=1)
    early_stopping_criterion: tuple[str, str, str]
    val_scheduler_criterion: tuple[str, str]


@cache
def _parser() -> Any:
    return ASRTask.get_parser()


def stock_defaults() -> Tree:
    defaults = json.loads(json.dumps(vars(_parser().parse_args([]))))
    return {key: value for key, value in defaults.items() if key not in BOOKKEEPING}


def _as_stock_reads(given: Tree) -> Tree:
    """Its parser converts text as on the command line, so that `patience: none` is null."""
    config = dict(given)
    for action in _parser()._actions:
        if isinstance(text := given.get(action.dest), str) and action.type:
            with suppress(ValueError, TypeError):  # The checks then name the key.
                config[action.dest] = action.type(text)
    return config


def _unknown_arguments(target: Any, given: Any, prefix: str) -> Iterator[str]:
    if not isinstance(given, dict):
        yield f"{prefix}: should hold 'key: value' lines, not {given!r}"
        return
    parameters = inspect.signature(target).parameters
    if all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
        for key in given.keys() - parameters.keys():
            yield f"{prefix}.{key}: unknown key; {suggest(str(key), parameters)}"


def _problems(config: Tree, defaults: Tree) -> Iterator[str]:
    for key in config.keys() - defaults.keys() - {LEARNT}:
        yield f"{key}: unknown key; {suggest(key, defaults)}"
    if config["decoder"] == "transducer":
        yield "decoder: transducers are not supported; use a hybrid CTC/attention model"
    for key in UNSUPPORTED:
        if config[key] and config[key] != defaults[key]:
            yield f"{key}: not supported in a search; remove it"
    frozen = [str(name).split(".")[0] == "frontend" for name in config["freeze_param"] or ()]
    if not all(frozen):
        yield "freeze_param: only a front end can be frozen in a search; remove the rest"
    is_whisper = config["frontend"] == "whisper"  # It freezes itself, unless told otherwise.
    if is_pretrained(config) and not (
        frozen or (is_whisper and config["frontend_conf"].get("freeze_weights", True))
    ):
        yield "frontend: a search runs it once, so it cannot train; add 'freeze_param: [frontend]'"
    if config["batch_type"] not in (kinds := ("unsorted", "sorted", "folded", "length", "numel")):
        yield f"batch_type: {suggest(str(config['batch_type']), kinds)}"
    families = {choices.name: choices.classes for choices in ASRTask.class_choices_list}
    for part, classes in (
        families | {"optim": optim_classes, "scheduler": scheduler_classes}
    ).items():
        if (name := config[part]) is None:
            continue
        if (target := classes.get(str(name).lower())) is None:
            yield f"{part}: unknown kind '{name}'; {suggest(str(name), classes)}"
        else:
            yield from _unknown_arguments(target, config[f"{part}_conf"], f"{part}_conf")
    yield from _unknown_arguments(CTC, config["ctc_conf"], "ctc_conf")
    if config["decoder"] == "rnn" and isinstance(conf := config["decoder_conf"], dict):
        attention = conf.get("att_conf", {})
        yield from _unknown_arguments(build_attention_list, attention, "decoder_conf.att_conf")


def check_config(given: Tree, source: str, gpus: int) -> Tree:
    """Returns it with every default filled in, since stock cannot load a sparse config."""
    defaults = stock_defaults()
    config: Tree = defaults | {"token_type": "bpe" if given.get("bpemodel") else "char"}
    config |= {
        key: {} if value is None and defaults.get(key) == {} else value
        for key, value in _as_stock_reads(given).items()
        if key not in BOOKKEEPING + PLACES
    }
    if takes_features(config):
        config |= {"frontend": None, "frontend_conf": {}}
    problems = [f"{source}: {line}" for line in sorted(_problems(config, defaults))]
    try:
        validate(_TrainerKeys, {key: config[key] for key in _TrainerKeys.model_fields}, source)
    except UserError as error:
        problems += error.problems
    if gpus and not torch.cuda.is_available():
        problems.append(f"--ngpu {gpus}: torch sees no GPU; use --ngpu 0")
    refuse(problems)
    config["ctc_conf"] = config["ctc_conf"] | {"zero_infinity": True, "ignore_nan_grad": None}
    try:
        if is_pretrained(config):
            config["input_size"] = build_frontend(config).output_size()
        _try_building(config, source)
    except UserError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {reason(error)}"
        raise UserError(f"{source}: ESPnet cannot build this ({cause}); mend it") from None
    return config


def _try_building(config: Tree, source: str) -> None:
    stand_ins: Tree = {"token_list": list("abc"), "normalize": None, "init": None}
    if takes_features(config):
        stand_ins["input_size"] = config["input_size"] or 80
    with torch.device("meta"):
        model = build_stock(config | stand_ins)
    if (size := count_parameters(model)) > MAX_PARAMS:
        raise UserError(f"{source}: {size:,} parameters are over the limit of {MAX_PARAMS:,}")
    if model.frontend is not None and count_parameters(build_frontend(config)):
        raise UserError(
            f"{source}: frontend: features are cached, so use one without weights, or a frozen "
            f"pretrained one ({', '.join(PRETRAINED)})"
        )
    optimiser = build_optimiser(config, torch.nn.Linear(1, 1))
    build_scheduler(fit_schedule(config, batches=10), optimiser)
