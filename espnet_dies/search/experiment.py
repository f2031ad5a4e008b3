"""A checked search config, bound to its data, run directory and workers."""

import zlib
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.evolution.budget import Sizer
from espnet_dies.files import Tree, read_yaml
from espnet_dies.search import tasks
from espnet_dies.search.blueprint import Blueprint
from espnet_dies.search.config import SearchConfig
from espnet_dies.search.job import CONFIG, Job
from espnet_dies.search.records import Individual
from espnet_dies.search.run_directory import INITIAL, RunDirectory
from espnet_dies.settings import Decoding
from espnet_dies.trees import with_values


@dataclass(frozen=True)
class Experiment:
    config: SearchConfig
    blueprint: Blueprint
    decoding: Decoding
    train: DataSet
    valid: DataSet
    run: RunDirectory
    executor: Executor
    workers: int
    device: str
    _sizes: dict[str, int] = field(default_factory=dict)

    def size_of(self, genes: Mapping[str, Any]) -> int:
        known = self.blueprint.genome.genes
        key = repr([value for name, value in genes.items() if known[name].type != "real"])
        if key not in self._sizes:
            config, _ = self.blueprint.build(genes)
            self._sizes[key] = self.executor.submit(tasks.size_of, config).result()
        return self._sizes[key]

    @cached_property
    def searched(self) -> DataSet:
        return self.config.searched(self.train)

    @cached_property
    def sizer(self) -> Sizer:
        return Sizer(self.blueprint.genome, self.size_of)

    def job(self, individual: Individual, seed: int | None = None) -> Job:
        def folder(name: str | None) -> Path | None:
            return self.run.folder(name) if name else None

        config: Tree
        own = self.run.folder(individual.id)
        if individual.kind == "original":
            config, learning = read_yaml(own / CONFIG) | {"max_epoch": 0}, self.blueprint.learning
        else:
            config, learning = self.blueprint.build(individual.genes, individual.values)
        if individual.parent and learning.training.inherited_rate != 1:
            rate = config["optim_conf"]["lr"] * learning.training.inherited_rate
            config = with_values(config, {"optim_conf.lr": rate})
        run_seed = self.config.seed if seed is None else seed
        return Job(
            folder=own,
            config=config,
            learning=learning,
            decoding=self.decoding,
            train=self.train if individual.kind == "finalist" else self.searched,
            valid=self.valid,
            cache=self.run.cache,
            base=self.run.base,
            seed=zlib.crc32(f"{run_seed} {individual.id}".encode()),
            teacher=folder(individual.teacher),
            parent=folder(individual.parent),
            aligner=folder(INITIAL if individual.generation else individual.parent),
            trial=individual.trial,
            device=self.device,
        )
