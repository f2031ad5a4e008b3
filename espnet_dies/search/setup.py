"""Checking everything, then opening or resuming the run directory."""

import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from espnet_dies.corpus.data_dir import DataSet, read_data_dir, read_listing, shared_utterances
from espnet_dies.errors import UserError, examples, refuse
from espnet_dies.files import Tree, digest, read_yaml, user_path, write_json, write_yaml
from espnet_dies.inputs import takes_features
from espnet_dies.search import tasks
from espnet_dies.search.blueprint import Blueprint, make_blueprint
from espnet_dies.search.config import SearchConfig, originals
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.job import CONFIG, LM_WEIGHTS
from espnet_dies.search.manifest import as_begun, check_same, make_manifest
from espnet_dies.search.request import Request, read_request
from espnet_dies.search.run_directory import DEV, RunDirectory
from espnet_dies.search.site import Machines, Site
from espnet_dies.settings import Decoding
from espnet_dies.trees import flatten, with_values

# What a child must share with an outside parent.
MODEL_PARTS = ("frontend", "normalize", "preencoder", "encoder", "postencoder", "decoder")
TOKEN_KEYS = ("token_list", "token_type", "bpemodel", "non_linguistic_symbols", "cleaner", "g2p")

log = logging.getLogger(__name__)


def _attempt[T](problems: list[str], action: Callable[[], T]) -> T | None:
    try:
        return action()
    except UserError as error:
        problems += [line for line in error.problems if line not in problems]
        return None


def check_request(name: str | Path, overrides: Sequence[str], *folders: Path) -> Request:
    """All that can be found at once, without ESPnet and without reading audio."""
    problems: list[str] = []
    request = _attempt(problems, lambda: read_request(name, overrides))
    if request and not request.config.parent:
        asr = _training_config(request, None)
        _attempt(problems, lambda: make_blueprint(request.config, asr, request.source))
    if problems or request is None:
        for folder in folders:
            read_listing(folder, problems)
        raise UserError(*dict.fromkeys(problems))
    return request


def _training_config(request: Request, parent: Tree | None) -> Tree:
    asr = request.asr
    if parent:
        keys = [*TOKEN_KEYS, *MODEL_PARTS, *(f"{part}_conf" for part in MODEL_PARTS)]
        keys += ["speech_volume_normalize", "input_size", "freeze_param", "frontend_weights"]
        asr = asr | {key: parent[key] for key in keys if key in parent}
    return with_values(asr, flatten(request.config.asr))


def _check_split(train: DataSet, valid: DataSet) -> None:
    if shared := shared_utterances(train, valid):
        raise UserError(
            f"{valid.folder}: {len(shared)} utterances ({examples(shared)}) are also in "
            f"{train.folder}, so dev error rates would flatter; remove them from one of the two"
        )
    if speakers := sorted(train.speakers & valid.speakers):
        log.warning("Dev speakers also in the training set: %s", examples(speakers))


def _prepare_base(
    request: Request, asr: Tree, run: RunDirectory, data: Sequence[DataSet], pool: Executor
) -> None:
    """Write the complete training config that the genes modify, with its tokens and statistics."""
    config = request.config
    if config.parent:
        shutil.copytree(run.folder("original"), run.base, dirs_exist_ok=True)
        (run.base / "model.pth").unlink()
    asr = pool.submit(
        tasks.fit_to_data, asr, config, data[0], data[1], run.base, run.cache
    ).result()
    if config.teacher:
        name = list(originals(config))[-1]
        if read_yaml(run.folder(name) / CONFIG)["token_list"] != asr["token_list"]:
            if config.mode == "dec":
                raise UserError(
                    f"{config.teacher}: has other tokens than the student, so it cannot teach the "
                    "decoder; use mode=enc, or adopt its tokens with parent="
                )
            log.warning("%s has other tokens, so it gives the encoder hint alone.", config.teacher)
    write_yaml(run.base / CONFIG, asr)


def _adopt_language_model(request: Request, run: RunDirectory, pool: Executor) -> Tree | None:
    """What the test sets are to be decoded with. Their old scores go if that changes."""
    name, before = request.config.lm, run.manifest() if run.manifest_file.exists() else {}
    if not name:
        shutil.rmtree(run.lm, ignore_errors=True)
    elif user_path(name).exists() or before.get("search", {}).get("lm") != name:
        tokens = read_yaml(run.base / CONFIG)["token_list"]
        pool.submit(tasks.import_language_model, name, tokens, run.lm).result()
    now = (
        {"digest": digest(run.lm / LM_WEIGHTS), "weight": request.decoding.lm_weight}
        if name
        else None
    )
    if now != before.get("lm"):
        run.forget_scores()
    return now


def _read_sets(request: Request, site: Site, problems: list[str]) -> list[DataSet]:
    """The training set, the dev set, then any test sets."""
    features = takes_features(_training_config(request, None))
    found = [_attempt(problems, partial(read_data_dir, site.train, features))]
    features |= bool(found[0] and found[0].width)
    for folder in (site.valid, *site.test_sets):
        found.append(_attempt(problems, partial(read_data_dir, folder, features)))
    if len(widths := {data.width: data.folder for data in found if data}) > 1:
        held = (f"{k} has {f'{w} features a frame' if w else 'audio'}" for w, k in widths.items())
        problems.append(f"{', and '.join(held)}; dump all the sets in one way")
    if found[0] and found[1]:
        _attempt(problems, partial(_check_split, found[0], found[1]))
    return [data for data in found if data]


def _check_model(
    request: Request, run: RunDirectory, pool: Executor, gpus: int, on_features: bool
) -> tuple[Blueprint, Tree]:
    """The genes, and the initial individual's training config as ESPnet completes it."""
    config = request.config
    for name, source in originals(config).items() if not run.manifest_file.exists() else ():
        pool.submit(tasks.import_model, source, run.folder(name)).result()
    parent = read_yaml(run.folder("original") / CONFIG) if config.parent else None
    asr = _training_config(request, parent)
    if on_features and not parent:
        asr |= {"frontend": None}
    blueprint = make_blueprint(config, asr, request.source)
    initial, _ = blueprint.build(blueprint.genome.express(blueprint.genome.box.start))
    if config.training.inherited_rate != 1 and "lr" not in (initial.get("optim_conf") or {}):
        raise UserError(f"{config.asr_config}: training.inherited_rate needs optim_conf.lr; add it")
    if config.training.muon and initial.get("optim") != "adamw":
        raise UserError(f"{request.source}: training.muon needs 'optim: adamw'; change one of them")
    return blueprint, pool.submit(tasks.check_config, initial, config.asr_config, gpus).result()


@contextmanager
def open_experiment(request: Request, site: Site, recording: bool = True) -> Iterator[Experiment]:
    run, problems = RunDirectory(site.exp), list[str]()
    config = (request := as_begun(request, run)).config
    workers, gpus = site.machines.count(config.population), site.machines.gpus
    with run.locked(), site.machines.open(workers, run.path) as pool:
        data = _read_sets(request, site, problems)
        if not problems and run.manifest_file.exists():
            check_same(run, make_manifest(request, *data[:2]))
        if is_new := not run.manifest_file.exists():
            run.clear()
        else:
            refuse(problems)
        on_features = any(part.width for part in data)
        checked = _attempt(problems, partial(_check_model, request, run, pool, gpus, on_features))
        if problems or checked is None:
            raise UserError(*problems)
        if is_new:
            _prepare_base(request, checked[1], run, data, pool)
        blueprint = replace(checked[0], asr=read_yaml(run.base / CONFIG))
        if config.max_share:
            whole = (
                read_yaml(run.folder("original") / CONFIG) if originals(config) else blueprint.asr
            )
            budget = int(config.max_share * pool.submit(tasks.size_of, whole).result())
            config = config.model_copy(update={"max_params": max(budget, 1)})
        device = "cuda" if gpus else "cpu"
        experiment = Experiment(
            config, blueprint, request.decoding, data[0], data[1], run, pool, workers, device
        )
        _check_budgets(experiment, request.source)
        if recording:
            run.save_references(DEV, data[1])
            manifest: Tree = make_manifest(request, *data[:2]) | {"max_params": config.max_params}
            before = manifest if is_new else run.manifest()
            finished = before.get("finished", False) and config.generations <= before["generations"]
            kept = {key: before[key] for key in ("format", "versions")} | {"finished": finished}
            manifest["lm"] = _adopt_language_model(request, run, pool)
            write_json(run.manifest_file, manifest | kept)
        yield experiment


def reopen_experiment(
    run: RunDirectory, train: Path | None, valid: Path | None, gpus: int
) -> AbstractContextManager[Experiment]:
    """From the run directory's own record, with one worker. The data may have moved."""
    manifest = run.manifest()
    saved = dict(manifest["search"])
    asr, decoding = saved.pop("asr_config"), Decoding(**saved.pop("decode"))
    saved["genes"] = {name: saved["genes"][name] for name in saved.pop("gene_order")}
    config = SearchConfig(**saved, asr_config="run.json", generations=manifest["generations"])
    recorded = {name: Path(data["path"]) for name, data in manifest["data"].items()}
    sets = train or recorded["train"], valid or recorded["valid"]
    request = Request(run.manifest_file, config, asr, decoding)
    return open_experiment(request, Site(*sets, run.path, Machines(1, gpus)), recording=False)


def _check_budgets(experiment: Experiment, source: Path) -> None:
    config, start = experiment.config, experiment.blueprint.genome.box.start
    budgets = {"max_params": config.max_params}
    if config.finish.epochs:
        budgets["finish.sizes"] = min(config.finish.sizes, default=None)
    for key, budget in budgets.items():
        if budget and budget < (
            size := experiment.sizer.size(experiment.sizer.shrink(start, budget))
        ):
            raise UserError(
                f"{source}: {key}: the genes reach no model under {size:,} parameters; "
                f"raise it from {budget:,} or widen their ranges"
            )
