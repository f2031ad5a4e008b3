"""What a search config may say."""

import math
import re
from typing import Annotated, Any, Literal, Self

import humanfriendly
from pydantic import BeforeValidator, Field, field_validator, model_validator

from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.evolution.genes import Gene
from espnet_dies.evolution.strategies import STRATEGIES
from espnet_dies.settings import Learning, Metric, Settings

MAX_GENES = 1000
MAX_PARAMS = 1_000_000_000
# A run records these apart from the rest, or not at all.
NOT_RECORDED = {"generations", "time_limit", "min_epochs", "asr_config", "decode_config", "decode"}

# The values that each mode fixes (Section VI). Their genes leave the chromosome.
MODES: dict[str, dict[str, float]] = {
    "cma": {"teaching.mu": 0, "teaching.lam": 0, "teaching.temperature": 1},
    "enc": {"teaching.lam": 1, "teaching.temperature": 1},
    "dec": {"teaching.lam": 0, "teaching.temperature": 1},
    "enc+dec": {},
}


def parse_count(value: Any) -> Any:
    if isinstance(value, str) and (match := re.fullmatch(r"(\d+\.?\d*) ?([kKmM])", value)):
        return round(float(match[1]) * (1e3 if match[2] in "kK" else 1e6))
    return value


def _parse_seconds(value: Any) -> float:
    try:
        if isinstance(value, str) and value[-1:].isalpha():
            return float(humanfriendly.parse_timespan(value))
    except humanfriendly.InvalidTimespan:
        pass
    raise ValueError(f"{value!r} is no time with a unit; write it as 90s, 30m or 2h")


def _share(value: Any) -> float | None:
    match = re.fullmatch(r"(\d+\.?\d*) ?%", str(value))
    return float(match[1]) / 100 if match else None


def _check_amount(value: Any) -> Any:
    if (type(value) is int and value >= 0) or _share(value):
        return value
    raise ValueError(f"{value!r}: write a whole number, or a share such as 15%")


def count_of(amount: int | str, whole: int) -> int:
    return amount if isinstance(amount, int) else max(round((_share(amount) or 0) * whole), 1)


Amount = Annotated[int | str, BeforeValidator(_check_amount)]
Size = Annotated[int, BeforeValidator(parse_count), Field(ge=1, le=MAX_PARAMS)]
Seconds = Annotated[float, BeforeValidator(_parse_seconds), Field(gt=0)]


class Objective(Settings):
    metric: Metric = "cer"
    selection: Literal["weighted", "pareto"] = "weighted"
    cost: Literal["params", "decode_time"] = "params"
    gamma1: float = Field(default=1, ge=0)
    gamma2: float = Field(default=1, ge=0)
    loss_weight: float = Field(default=0, ge=0)


class Inherit(Settings):
    weights: bool = False
    epochs: Amount = "100%"


class EarlyStop(Settings):
    after: float = Field(default=0, ge=0, lt=1)
    margin: float = Field(default=1.1, gt=0)


class Relay(Settings):
    """When time is short, each finalist after the first descends from the one before it."""

    epochs: Amount = 0
    values: dict[str, Any] = {}


class Finish(Settings):
    epochs: Amount = 0
    sizes: list[Size] = []
    average: int = Field(default=10, ge=1)
    values: dict[str, Any] = {}
    relay: Relay = Relay()


class MinEpochs(Settings):
    """A stage that a time limit would cut below these gives its time to the others."""

    child: int = Field(default=1, ge=1)
    finalist: int = Field(default=1, ge=1)


class SearchConfig(Learning):
    """The defaults are the paper's method, with none of our additions."""

    asr_config: str
    decode_config: str = "decode_asr.yaml"
    asr: dict[str, Any] = {}
    decode: dict[str, Any] = {}
    mode: Literal["cma", "enc", "dec", "enc+dec"] = "enc+dec"
    strategy: str = "cma"
    plain_update: bool = False
    sigma: float = Field(default=math.sqrt(0.3), gt=0)
    population: int = Field(default=15, ge=3, le=10_000)
    generations: int = Field(default=15, ge=0, le=10_000)
    seed: int = Field(default=0, ge=0)
    genes: dict[str, Gene] = Field(default={}, max_length=MAX_GENES)
    size_genes: bool = False
    objective: Objective = Objective()
    max_params: Size | None = None
    max_share: float | None = Field(default=None, gt=0)  # `max_params` given as a percentage.
    teacher_rule: Literal["paper", "best"] = "paper"
    inherit: Inherit = Inherit()
    early_stop: EarlyStop = EarlyStop()
    finish: Finish = Finish()
    time_limit: Seconds | None = None
    min_epochs: MinEpochs = MinEpochs()
    teacher: str | None = None
    parent: str | None = None
    subset: Amount = 0
    nbpe: int | None = Field(default=None, ge=4)
    bpemode: Literal["unigram", "bpe"] = "unigram"
    lm: str | None = None

    def searched(self, train: DataSet) -> DataSet:
        """What all but the finalists train on."""
        return train.subset(count_of(self.subset, len(train.utterances))) if self.subset else train

    @model_validator(mode="before")
    @classmethod
    def _finish_a_subset(cls, tree: dict[str, Any]) -> dict[str, Any]:
        if tree.get("subset") and isinstance(finish := tree.get("finish", {}), dict):
            return tree | {"finish": {"epochs": "100%"} | finish}
        return tree

    @model_validator(mode="before")
    @classmethod
    def _read_percentage(cls, tree: dict[str, Any]) -> dict[str, Any]:
        if share := _share(tree.get("max_params")):
            return tree | {"max_params": None, "max_share": share}
        return tree

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.teacher and self.mode == "cma":
            raise ValueError("teacher: mode 'cma' has no teaching; choose another mode")
        return self

    @field_validator("strategy")
    @classmethod
    def _check_strategy(cls, name: str) -> str:
        if name not in STRATEGIES:
            raise ValueError(f"no strategy '{name}'; choose one of {', '.join(STRATEGIES)}")
        return name

    @field_validator("genes", mode="before")
    @classmethod
    def _drop_removed(cls, genes: Any) -> Any:
        if isinstance(genes, dict):
            return {name: gene for name, gene in genes.items() if gene is not None}
        return genes or {}


def originals(config: SearchConfig) -> dict[str, str]:
    """The user's own models, by the id of their row. The last is the first teacher."""
    named = {"original": config.parent or config.teacher}
    if config.parent and config.teacher != config.parent:
        named["original-teacher"] = config.teacher
    return {name: source for name, source in named.items() if source}
