"""A method is a choice of what may change, what holds it back and what it learns from."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from espnet_dies.errors import UserError, suggest
from espnet_dies.files import Tree, parse_yaml
from espnet_dies.settings import Settings
from espnet_dies.validation import key_and_text, validate

type Part = Literal[
    "warp", "echo", "noise", "mean", "bias", "diagonal", "block", "full", "voices", "clusters",
    "output", "weights",
]  # fmt: skip

SPECTRAL: tuple[Part, ...] = ("warp", "echo", "noise")  # These need log-mel features.


class Method(Settings):
    # What may change.
    change: tuple[Part, ...] = Field(default=(*SPECTRAL, "full"), min_length=1)
    # What holds it back.
    prior: float = Field(default=1, ge=0)
    structural: bool = True
    smoothing: float = Field(default=2, ge=0)
    # What it learns from.
    nbest: int = Field(default=1, ge=1, le=50)
    confidence: float = Field(default=1, ge=0)
    folds: int = Field(default=1, ge=1, le=50)
    bags: int = Field(default=1, ge=1, le=50)
    criterion: Literal["likelihood", "mmi", "mwe"] = "likelihood"
    margin: float = Field(default=0, ge=0)
    # How long and how fast.
    rounds: int = Field(default=3, ge=1, le=100)
    passes: int = Field(default=3, ge=1, le=1000)
    steps: int = Field(default=8, ge=1, le=10000)  # A round adds passes until it has this many.
    rate: float = Field(default=1, gt=0, le=100)
    perturb: bool = True
    seed: int = Field(default=0, ge=0, lt=2**32)

    @field_validator("change", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return tuple(value.replace(",", " ").split()) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.folds > 1 and self.bags > 1:
            raise ValueError("folds and bags are two ways to split the data; set one of them to 1")
        if len({"diagonal", "block", "full"} & set(self.change)) > 1:
            raise ValueError("change: diagonal, block and full are one transform; keep one")
        return self


_CMLLR: Tree = {"change": "full"}
METHODS: dict[str, Tree] = {
    "default": {},
    "foldable": {"change": "warp,full"},
    "cmn": {"change": "mean"},
    "sbr": {"change": "bias"},
    "denoise": {"change": "echo,noise"},
    "vtln": {"change": "warp"},
    "cmllr_diagonal": {"change": "diagonal"},
    "cmllr_block": {"change": "block"},
    "cmllr": _CMLLR,
    "mllr": {"change": "output"},
    "map": {"change": "weights"},
    "eigenvoice": {"change": "voices"},
    "cat": {"change": "clusters"},
    "nbest": _CMLLR | {"nbest": 4},
    "cv": _CMLLR | {"folds": 3},
    "aggregated": _CMLLR | {"bags": 3},
    "mmi": _CMLLR | {"criterion": "mmi"},
    "mwe": _CMLLR | {"criterion": "mwe"},
}


def read_method(name: str = "default", overrides: Sequence[str] = ()) -> Method:
    """A named method, with `key=value` overrides."""
    if name not in METHODS:
        raise UserError(f"--method {name}: no such method; {suggest(name, METHODS)}")
    tree = dict(METHODS[name])
    for override in overrides:
        key, text = key_and_text(override, "folds=3")
        tree[key] = parse_yaml(text, override)
    return validate(Method, tree, f"method {name}")
