"""Checking an ESPnet training config, and completing it with defaults, tokens and statistics."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from espnet2.asr.ctc import CTC
from espnet2.asr.decoder.rnn_decoder import build_attention_list
from espnet2.tasks.abs_task import optim_classes, scheduler_classes
from espnet2.tasks.asr import ASRTask
from pydantic import Field

from espnet_dies.asr.features import Frontend, cached_features, write_statistics
from espnet_dies.asr.model import (
    SIDE_FILES,
    STATS,
    build_stock,
    count_parameters,
    resolve,
    side_files,
)
from espnet_dies.asr.optimisers import build_optimiser, build_scheduler, fit_schedule
from espnet_dies.asr.tokens import UNKNOWN, Tokens
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.errors import UserError, examples, refuse, suggest
from espnet_dies.files import Tree, read_text, write
from espnet_dies.search.config import MAX_PARAMS
from espnet_dies.settings import Settings
from espnet_dies.trees import with_values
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
    *("init_param", "freeze_param", "pretrain_path", "use_adapter", "grad_noise", "input_size"),
    *("rir_scp", "noise_scp", "aux_ctc_tasks", "num_iters_per_epoch", "iterator_type"),
    *("model", "preprocessor", "preprocessor_conf", "joint_net_conf", "train_dtype"),
)
MAX_UNKNOWN_SHARE = 0.05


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


def stock_defaults() -> Tree:
    defaults = json.loads(json.dumps(vars(ASRTask.get_parser().parse_args([]))))
    return {key: value for key, value in defaults.items() if key not in BOOKKEEPING}


def _unknown_arguments(target: Any, given: Any, prefix: str) -> Iterator[str]:
    if not isinstance(given, dict):
        yield f"{prefix}: should hold 'key: value' lines, not {given!r}"
        return
    parameters = inspect.signature(target).parameters
    if all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
        for key in given.keys() - parameters.keys():
            yield f"{prefix}.{key}: unknown key; {suggest(str(key), parameters)}"


def _problems(config: Tree, defaults: Tree) -> Iterator[str]:
    for key in config.keys() - defaults.keys():
        yield f"{key}: unknown key; {suggest(key, defaults)}"
    if config["decoder"] == "transducer":
        yield "decoder: transducers are not supported; use a hybrid CTC/attention model"
    for key in UNSUPPORTED:
        if config[key] and config[key] != defaults[key]:
            yield f"{key}: not supported in a search; remove it"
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
    config: Tree = defaults | {"token_type": "char"}
    config |= {
        key: {} if value is None and defaults.get(key) == {} else value
        for key, value in given.items()
        if key not in BOOKKEEPING + PLACES
    }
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
        _try_building(config, source)
    except UserError:
        raise
    except Exception as error:
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise UserError(f"{source}: ESPnet cannot build this ({reason}); mend it") from None
    return config


def _try_building(config: Tree, source: str) -> None:
    with torch.device("meta"):
        model = build_stock(config | {"token_list": list("abc"), "normalize": None, "init": None})
    if (size := count_parameters(model)) > MAX_PARAMS:
        raise UserError(f"{source}: {size:,} parameters are over the limit of {MAX_PARAMS:,}")
    if model.frontend is None or count_parameters(model.frontend):
        raise UserError(f"{source}: frontend: features are cached, so use one without weights")
    optimiser = build_optimiser(config, torch.nn.Linear(1, 1))
    build_scheduler(fit_schedule(config, batches=10), optimiser)
    Frontend(config)


def fit_to_data(config: Tree, train: DataSet, valid: DataSet, base: Path, cache: Path) -> Tree:
    """Cache the features; put the tokens in the config, and the files that it names in `base`."""
    for key, name in side_files(config).items():
        if not (base / SIDE_FILES[key]).exists():
            if not Path(name).is_file():
                raise UserError(f"{key}: {name}: no such file; check the path")
            write(base / SIDE_FILES[key], Path(name).read_bytes())
        config = with_values(config, {key: SIDE_FILES[key]})
    if config["token_type"] == "bpe" and not config["bpemodel"]:
        raise UserError("token_type: bpe needs a sentencepiece model; give asr.bpemodel=FILE")
    if isinstance(path := config["token_list"], str):
        config["token_list"] = read_text(Path(path)).split()
    tokens = Tokens(resolve(config, base))
    config["token_list"] = config["token_list"] or tokens.list_for(train.texts.values())
    check_coverage(tokens, config["token_list"], train)
    features = cached_features(train, config, cache)
    cached_features(valid, config, cache)
    if config["normalize"] == "global_mvn" and STATS not in side_files(config):
        write_statistics(features, base / SIDE_FILES[STATS])
        config = with_values(config, {STATS: SIDE_FILES[STATS]})
    check_coverage(tokens, config["token_list"], valid, share=0.5)
    return config


def check_coverage(
    tokens: Tokens, listed: list[str], data: DataSet, share: float = MAX_UNKNOWN_SHARE
) -> None:
    known = set(listed) - {UNKNOWN}
    pieces = [piece for text in data.texts.values() for piece in tokens.split(text)]
    unknown = [piece for piece in pieces if piece not in known]
    if len(unknown) > share * len(pieces):
        raise UserError(
            f"{data.folder / 'text'}: {len(unknown) / len(pieces):.0%} of its tokens "
            f"({examples(sorted(set(unknown)), 8)}) are unknown to the model; "
            "match the letter case and alphabet of its token list"
        )
