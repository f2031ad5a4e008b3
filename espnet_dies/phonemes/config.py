"""Which training methods to compare. Each method's defaults are the paper's Table 2."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from espnet_dies.errors import UserError, refuse, suggest
from espnet_dies.evolution.correlated import BETA, MAX_GENES, CorrelatedES
from espnet_dies.evolution.genes import Box
from espnet_dies.evolution.genetic import GeneticAlgorithm
from espnet_dies.evolution.strategies import CMAES, RandomSearch, Strategy
from espnet_dies.files import parse_yaml, read_yaml, user_path
from espnet_dies.phonemes.inventory import CLASS_OF
from espnet_dies.phonemes.network import Network
from espnet_dies.settings import Settings, Share
from espnet_dies.trees import with_values
from espnet_dies.validation import key_and_text, validate

PRESETS = Path(__file__).parent / "conf"
MAX_POPULATION_WEIGHTS = 10_000_000

Steps = Annotated[int, Field(ge=1, le=10_000_000)]
Size = Annotated[float, Field(gt=0, le=1000)]


class Method(Settings):
    method: str
    start: Size = 1  # The first weights are uniform within ± this.


class Backprop(Method):
    epochs: Steps = 1000
    rate: Size = 0.7
    desired_error: float = Field(default=0.001, ge=0)


class Evolution(Method):
    """As it stands, random search."""

    generations: Steps = 1000
    population: int = Field(default=10, ge=3, le=1000)
    limit: Size = 1  # Weights stay within ± this.
    sigma: Size = 4  # Reflected at the limit, so wide a distribution is uniform.

    def strategy(self, box: Box, seed: int) -> Strategy:
        return RandomSearch(box, self.population, seed, self.sigma)


class Genetic(Evolution):
    crossover: Share = 0.7
    elitism: Share = 0.9
    mutation: Share = 0.01
    bits: int = Field(default=16, ge=2, le=32)
    gray: bool = False

    def strategy(self, box: Box, seed: int) -> Strategy:
        elites = min(round(self.elitism * self.population), self.population - 1)
        return GeneticAlgorithm(
            *(box, self.population, seed, self.sigma),
            children=self.population - elites,
            elites=elites,
            **self.model_dump(include={"crossover", "mutation", "bits", "gray"}),
        )


class Correlated(Evolution):
    sigma: Size = 0.03
    parents: int = Field(default=1, ge=1)
    tau: float = Field(default=1, ge=0, le=100)
    tau_common: float = Field(default=1, ge=0, le=100)
    beta: float = Field(default=BETA, ge=0, le=3.15)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.parents >= self.population:
            raise ValueError("parents must be fewer than the population, or nothing is selected")
        return self

    def strategy(self, box: Box, seed: int) -> Strategy:
        settings = self.model_dump(include={"parents", "tau", "tau_common", "beta"})
        return CorrelatedES(box, self.population, seed, self.sigma, **settings)


class Diagonal(Evolution):
    sigma: Size = 0.3

    def strategy(self, box: Box, seed: int) -> Strategy:
        return CMAES(box, self.population, seed, self.sigma, diagonal=True)


METHODS: dict[str, type[Backprop | Evolution]] = {
    "bp": Backprop,
    "ga": Genetic,
    "es": Correlated,
    "cma": Diagonal,
    "random": Evolution,
}


class Comparison(Settings):
    codewords: int = Field(default=64, ge=2, le=256)
    hidden: int = Field(default=36, ge=1, le=256)
    min_segments: int = Field(default=50, ge=1)
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(default=[0, 1, 2], min_length=1)
    methods: dict[str, Any]  # Each a `Backprop` or an `Evolution`, once `read_config` has read it.

    @field_validator("codewords")
    @classmethod
    def _halvable(cls, count: int) -> int:
        if count.bit_count() != 1:
            raise ValueError(f"LBG doubles its codebook, so give a power of two, not {count}")
        return count

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        return sorted(set(seeds))


def _read_method(name: str, tree: Any, most_weights: int, source: Path) -> Backprop | Evolution:
    place = f"{source}: methods.{name}"
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise UserError(f"{place}: it names a folder, so use up to 60 letters, digits, _ and -")
    if not isinstance(tree, dict) or "method" not in tree:
        raise UserError(f"{place}: needs a 'method', one of {', '.join(METHODS)}")
    if (kind := str(tree["method"])) not in METHODS:
        raise UserError(f"{place}.method: no method '{kind}'; {suggest(kind, METHODS)}")
    method = validate(METHODS[kind], tree, source, f"methods.{name}.")
    if isinstance(method, Correlated) and method.beta and most_weights > MAX_GENES:
        raise UserError(
            f"{place}: angles are limited to {MAX_GENES:,} weights; lower hidden, or set beta: 0"
        )
    if isinstance(method, Evolution) and method.population * most_weights > MAX_POPULATION_WEIGHTS:
        raise UserError(
            f"{place}: a generation is limited to {MAX_POPULATION_WEIGHTS:,} weights; "
            "lower population or hidden"
        )
    return method


def read_config(
    name: str | Path, overrides: Sequence[str] = (), only: Sequence[str] = ()
) -> Comparison:
    """A file or a preset, with `key=value` overrides, and with `only` these methods if any."""
    presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
    if not (source := user_path(name)).is_file():
        if (preset := str(name).removeprefix("conf/").removesuffix(".yaml")) not in presets:
            raise UserError(f"{name}: no such file or preset; {suggest(preset, presets)}")
        source = presets[preset]
    tree = read_yaml(source)
    for override in overrides:
        key, text = key_and_text(override, "seeds=[0]")
        tree = with_values(tree, {key: parse_yaml(text, override)})
    config = validate(Comparison, tree, source)
    listed = {key: value for key, value in config.methods.items() if value is not None}
    problems = [f"{source}: no method '{n}'; {suggest(n, listed)}" for n in only if n not in listed]
    methods, most_weights = {}, Network(config.codewords, config.hidden, len(CLASS_OF)).size
    for key in (key for key in listed if key in only or not only):
        try:
            methods[key] = _read_method(key, listed[key], most_weights, source)
        except UserError as error:
            problems += error.problems
    refuse(
        problems if listed else [f"{source}: methods: is empty; add one, as 'bp: {{method: bp}}'"]
    )
    return config.model_copy(update={"methods": methods})
