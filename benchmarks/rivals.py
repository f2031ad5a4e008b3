"""What a researcher would do instead of our search, with its trainer, genes and time limit.

Each leaves an ordinary run directory. Neither resumes.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import optuna

from espnet_dies.files import write_json
from espnet_dies.search import tasks
from espnet_dies.search.breeding import initial_individual
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.job import RESULT, Outcome, Trial
from espnet_dies.search.records import Generation, Individual, Result, points
from espnet_dies.search.request import Request
from espnet_dies.search.schedule import Schedule
from espnet_dies.search.setup import open_experiment
from espnet_dies.search.site import Site

type Clock = Callable[[], float]  # The seconds left.

SIZES = (1_000_000, 300_000)
PRUNE_EVERY = 5  # Epochs
WARM_UP = 10  # Epochs. Before that, attention has not begun to align.
RANDOM_TRIALS = 3  # With Optuna's ten, TPE would never get to propose one in this time.
DISTILLING_SHARE = 1 / 3


def _evaluate(experiment: Experiment, individual: Individual) -> Outcome:
    experiment.run.save_generation(
        f"{individual.generation:05}", Generation(individuals=[individual])
    )
    return experiment.executor.submit(tasks.evaluate, experiment.job(individual)).result()


def _train_or_prune(
    experiment: Experiment, individual: Individual, trial: optuna.Trial, left: Clock
) -> Outcome:
    """A limit of zero pauses the training, which then goes on from its checkpoint."""
    for epoch in range(WARM_UP, experiment.blueprint.asr["max_epoch"], PRUNE_EVERY):
        pausing = individual.model_copy(update={"trial": Trial(epoch=epoch, limit=0)})
        outcome = _evaluate(experiment, pausing)
        if outcome.trial_loss is None:
            return outcome
        trial.report(outcome.trial_loss, epoch)
        if trial.should_prune() or left() <= 0:
            return outcome
        (experiment.run.folder(individual.id) / RESULT).unlink()
    return _evaluate(experiment, individual)


def tpe(experiment: Experiment, left: Clock) -> None:
    """A study for each size, with equal time, as Optuna cannot prune on two objectives."""
    config, genome = experiment.config, experiment.blueprint.genome
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    spent, studies = dict.fromkeys(SIZES, 0.0), {}
    for k, size in enumerate(SIZES):
        studies[size] = optuna.create_study(
            sampler=optuna.samplers.TPESampler(
                n_startup_trials=RANDOM_TRIALS, seed=len(SIZES) * config.seed + k
            ),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
        )
        start = experiment.sizer.shrink(genome.box.start, size)
        studies[size].enqueue_trial(dict(zip(genome.genes, start.tolist(), strict=True)))
    number = 0
    while left() > 0:
        size = min(spent, key=spent.__getitem__)
        trial = studies[size].ask()
        sample = [trial.suggest_float(name, *gene.bounds) for name, gene in genome.genes.items()]
        vector = experiment.sizer.shrink(np.array(sample), size)
        individual = Individual(
            id=f"g{number:02}-00",
            generation=number,
            kind="child" if number else "initial",
            vector=vector.tolist(),
            genes=genome.express(vector),
        )
        result = Result(individual, _train_or_prune(experiment, individual, trial, left))
        if found := points([result], config.objective.loss_weight):
            studies[size].tell(trial, found[0].error)
        else:
            studies[size].tell(trial, state=optuna.trial.TrialState.PRUNED)
        spent[size], number = spent[size] + result.outcome.seconds, number + 1


def _train_until(experiment: Experiment, individual: Individual, left: Clock) -> None:
    pace = experiment.executor.submit(tasks.epoch_seconds, experiment.job(individual)).result()
    epochs = max(int(left() / pace), 1)
    schedule = {"max_epoch": epochs, "keep_nbest_models": -(-epochs // 10)}
    _evaluate(experiment, individual.model_copy(update={"values": individual.values | schedule}))


def single(experiment: Experiment, left: Clock) -> None:
    """The initial model, trained on with spliced data, then narrowed and taught by itself."""
    genome = experiment.blueprint.genome
    reserve = DISTILLING_SHARE * (experiment.config.time_limit or 0)
    first = initial_individual(experiment, experiment.blueprint.asr["max_epoch"])
    _evaluate(experiment, first)
    values = {"training.inherited_rate": 1, "scheduler_conf.pct_start": 0.05}
    large = Individual(
        id="g01-00",
        generation=1,
        kind="finalist",
        genes=first.genes,
        values=values,
        parent=first.id,
    )
    _train_until(experiment, large, lambda: left() - reserve)
    small = Individual(
        id="g02-00",
        generation=2,
        kind="finalist",
        genes=genome.express(experiment.sizer.fill(genome.box.start, SIZES[1])),
        values=values | {"training.refit": True},
        parent=large.id,
        teacher=large.id,
    )
    _train_until(experiment, small, left)


# Each rival, and what it changes in the search's config.
RIVALS = {
    "optuna": (tpe, ["mode=cma", "genes.rate=null", "inherit.weights=false"]),
    "single": (single, ["inherit.weights=false", "early_stop.after=0"]),
}


def run_rival(
    name: str, request: Request, site: Site, prepare: Callable[[Experiment], None]
) -> None:
    started, limit = time.monotonic(), request.config.time_limit or 0
    with open_experiment(request, site) as experiment:
        prepare(experiment)
        untimed = experiment.config.model_copy(update={"time_limit": None})
        clock = Schedule(replace(experiment, config=untimed), started)
        RIVALS[name][0](experiment, lambda: limit - clock.elapsed)
        clock.save()
        write_json(experiment.run.manifest_file, experiment.run.manifest() | {"finished": True})
