"""The optimiser and scheduler that a training config names."""

import math
from argparse import Namespace
from typing import Any

import torch
from espnet2.tasks.abs_task import scheduler_classes
from espnet2.tasks.asr import ASRTask

from espnet_dies.asr.muon import Muon
from espnet_dies.files import Tree


def build_optimiser(
    config: Tree, model: torch.nn.Module, muon: torch.dtype | None = None
) -> torch.optim.Optimizer:
    """`muon` is the number format to orthogonalise in, if Muon is wanted."""
    if config["optim"].lower() in ("adam", "adamw"):
        config = config | {"optim_conf": {"fused": True} | config["optim_conf"]}
    if muon:
        return Muon(model, muon, **config["optim_conf"])
    built: list[torch.optim.Optimizer] = ASRTask.build_optimizers(Namespace(**config), model)
    return built[0]


def fit_schedule(config: Tree, batches: int) -> Tree:
    """Make a one-cycle schedule span the training and peak at the optimiser's rate."""
    if config["scheduler"] != "onecyclelr":
        return config
    steps = max(config["max_epoch"] * math.ceil(batches / config["accum_grad"]), 1)
    conf = config["scheduler_conf"] | {"total_steps": steps}
    conf["max_lr"] = config["optim_conf"].get("lr", conf.get("max_lr", 1e-3))
    if conf.get("pct_start", 0.3) * steps == 1:  # torch would divide by zero.
        conf["pct_start"] = 1.5 / steps
    return config | {"scheduler_conf": conf}


def build_scheduler(config: Tree, optimiser: torch.optim.Optimizer) -> Any:
    if config["scheduler"] is None:
        return None
    return scheduler_classes[config["scheduler"].lower()](optimiser, **config["scheduler_conf"])
