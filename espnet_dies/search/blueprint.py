"""From a chromosome to the configs that train it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from espnet_dies.errors import UserError, refuse, suggest
from espnet_dies.evolution.genes import Gene, Genome
from espnet_dies.files import Tree
from espnet_dies.search.config import MODES, SearchConfig
from espnet_dies.search.records import COLUMNS, LAST_COLUMNS
from espnet_dies.settings import Learning
from espnet_dies.trees import flatten, with_values
from espnet_dies.validation import validate

WIDTHS = re.compile(r"(en|de)coder_conf\.(.*_size|.*linear_units|att_conf\.adim)$")


@dataclass(frozen=True)
class Blueprint:
    asr: Tree
    learning: Learning
    genome: Genome
    fixed: Mapping[str, float]

    def build(
        self, genes: Mapping[str, Any], values: Mapping[str, Any] | None = None
    ) -> tuple[Tree, Learning]:
        paths = {**self.genome.by_path(genes), **(values or {}), **self.fixed}
        ours = {k: v for k, v in paths.items() if k.split(".")[0] in Learning.model_fields}
        theirs = {k: v for k, v in paths.items() if k not in ours}
        learning = with_values(self.learning.model_dump(), ours)
        return with_values(self.asr, theirs), validate(Learning, learning, "")


def size_genes(asr: Tree) -> Iterator[tuple[str, Gene]]:
    """A gene for each width that the config states, from a sixteenth of it to all of it."""
    flat = flatten(asr)
    heads = [n for path, n in flat.items() if path.endswith(".attention_heads")]
    step = 2 * max(heads, default=1)  # Heads divide a width, and positions take it in pairs.
    for path, width in flat.items():
        if WIDTHS.match(path) and isinstance(width, int) and width > step and width % step == 0:
            name = f"{path[:3]}_{path.rpartition('.')[2]}"
            span = (max(width // 16, step), width)
            yield name, Gene(path=path, range=span, scale="log", type="int", step=step, spread=0.5)


def _known_values(asr: Tree, learning: Learning) -> Tree:
    flat = flatten(asr | learning.model_dump())
    lists = {k: v for k, v in flat.items() if isinstance(v, list) and k != "token_list"}
    return flat | {f"{k}.{i}": item for k, v in lists.items() for i, item in enumerate(v)}


def _complete_gene(name: str, gene: Gene, known: Tree, source: object) -> Gene:
    where = f"{source}: genes.{name}"
    if not re.fullmatch(r"[^\W\d][\w-]*", name) or name in COLUMNS + LAST_COLUMNS:
        raise UserError(f"{where}: name it with a word that is not a column of results.csv")
    if not gene.paths:
        raise UserError(f"{where}.path: missing; name the config value that evolves")
    for path in gene.paths:
        if path not in known:
            raise UserError(
                f"{where}.path: the training config has no '{path}'; add it there, or "
                + suggest(path, known)
            )
    if gene.init is not None:
        return gene
    if (init := known[gene.paths[0]]) is None:
        raise UserError(f"{where}.init: missing, and the training config has no value; add it")
    start = {"init": init - gene.offset if gene.offset else init}
    return validate(Gene, gene.model_dump() | start, source, f"genes.{name}")


def make_blueprint(config: SearchConfig, asr: Tree, source: object) -> Blueprint:
    """Checks the genes against the training config. Needs no ESPnet."""
    learning = Learning(**{name: getattr(config, name) for name in Learning.model_fields})
    known, fixed = _known_values(asr, learning), MODES[config.mode]
    listed = dict(config.genes)
    if config.size_genes:
        taken = {path for gene in listed.values() for path in gene.paths}
        listed = {n: gene for n, gene in size_genes(asr) if gene.path not in taken} | listed
    genes, problems, owners = {}, list[str](), dict[str, str]()
    for name, gene in listed.items():
        try:
            if not fixed.keys() & set(gene.paths):
                genes[name] = _complete_gene(name, gene, known, source)
        except UserError as error:
            problems += error.problems
        for path in gene.paths:
            if owners.setdefault(path, name) != name:
                problems.append(f"{source}: genes {owners[path]} and {name} share {path}; keep one")
    finishes = {"finish": config.finish.values, "finish.relay": config.finish.relay.values}
    for key, values in finishes.items():
        for path in (path for path in values if path not in known):
            problems.append(f"{source}: {key}.values.{path}: unknown; {suggest(path, known)}")
    if not (genes or problems) and config.generations:
        problems.append(f"{source}: genes: nothing evolves; list a gene, or set generations=0")
    refuse(problems)
    blueprint = Blueprint(asr, learning, Genome(genes), fixed)
    box = blueprint.genome.box
    starts = ((box.start, values) for values in finishes.values())
    for corner, values in ((box.low, {}), (box.high, {}), *starts):
        try:
            blueprint.build(blueprint.genome.express(corner), values)
        except UserError as error:
            problems += [f"{source}: {line}; narrow its gene's range" for line in error.problems]
    refuse(problems)
    return blueprint
