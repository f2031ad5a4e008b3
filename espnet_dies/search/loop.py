"""Algorithm 1. Every decision is saved before it is acted on, so a rerun replays and goes on."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import partial

import numpy as np

from espnet_dies.errors import UserError
from espnet_dies.evolution.strategies import CMAES, STRATEGIES, Strategy
from espnet_dies.files import read_json, write, write_json
from espnet_dies.search import breeding, tasks
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.finish import places_left
from espnet_dies.search.job import CURVE, LOG, RESULT, Outcome
from espnet_dies.search.pool import WorkerDiedError
from espnet_dies.search.progress import Display, describe
from espnet_dies.search.ranking import fitness_of, worth_keeping
from espnet_dies.search.records import Generation, Individual, Result, results_rows
from espnet_dies.search.schedule import Schedule
from espnet_dies.tables import csv_table

POLL_SECONDS = 2


class Search:
    def __init__(self, experiment: Experiment, schedule: Schedule, display: Display) -> None:
        self.experiment, self.schedule, self.display = experiment, schedule, display
        self.config, self.run = experiment.config, experiment.run
        self.generations, self.results = self.run.generations(), self.run.results()
        self._work_done = 0.0

    def evolve(self) -> None:
        experiment, schedule, strategy = self.experiment, self.schedule, None
        first = partial(breeding.first_generation, experiment, schedule.initial_epochs)
        ancestors, n = self._generation("00000", first, [], schedule.initial_work), 0
        while self._goes_on(n + 1):
            n, strategy = n + 1, strategy or self._strategy()
            samples = strategy.ask()  # Line 5
            name, epochs = f"{n:05}", schedule.child_epochs
            breed = partial(breeding.children, experiment, n, samples, ancestors, epochs)
            children = self._generation(name, breed, ancestors, schedule.generation_work)  # 6-7
            fitness = self.generations[name].fitness or ()
            strategy.tell(  # Line 9
                np.array([child.individual.vector for child in children]),
                [math.inf if value is None else value for value in fitness],
            )
            ancestors = ancestors + children
        if self.config.finish.epochs and (n or self.config.generations):
            self._finish(n, ancestors)
        self._save()

    def _finish(self, last: int, ancestors: Sequence[Result]) -> None:
        """Side by side, or as a relay in which each finalist has a record of its own."""
        done: list[Result] = []
        while left := places_left(self.config, last, done):
            name = f"{last:05}_finish{len(done) or ''}"
            plan = partial(self.schedule.plan_finish, last, ancestors, done)
            count = len(done) + len(left)
            done += self._generation(name, plan, ancestors, self.schedule.finish_work, count)

    def _strategy(self) -> Strategy:
        config, start = self.config, breeding.starting_point(self.experiment)
        box = replace(self.experiment.blueprint.genome.box, start=start)
        if config.strategy == "cma" and config.plain_update:
            return CMAES(box, config.population, config.seed, config.sigma, plain=True)
        return STRATEGIES[config.strategy](box, config.population, config.seed, config.sigma)

    def _goes_on(self, number: int) -> bool:
        if f"{number:05}" in self.generations:
            return True
        if number > self.config.generations:
            return False
        finish = [g for n, g in self.generations.items() if n.startswith(f"{number - 1:05}_")]
        if self.config.time_limit and any(leg.fitness is None for leg in finish):
            return False
        return self.schedule.has_time_for_generation(is_first=number == 1 and not finish)

    def _generation(
        self,
        name: str,
        plan: Callable[[], list[Individual]],
        ancestors: Sequence[Result],
        work: float,
        among: int | None = None,
    ) -> list[Result]:
        """`work` is that of `among` individuals, which by default are those planned."""
        started, is_new = time.monotonic(), name not in self.generations
        if is_new:
            self._record(name, Generation(individuals=plan()))
        individuals = self.generations[name].individuals
        work *= len(individuals) / (among or len(individuals))
        if self.generations[name].fitness is None:
            for result in self._failures(individuals):  # The cause may have been mended since.
                (self.run.folder(result.id) / RESULT).unlink()
                del self.results[result.id]
            self._evaluate(individuals, work)
            if failures := self._failures(individuals):
                raise UserError(
                    *(f"{describe(r)} (see {self.run.folder(r.id) / LOG})" for r in failures),
                    f"Generation {individuals[0].generation} failed, so the search stops. "
                    "Mend the cause and run the command again.",
                )
            results = [self.results[individual.id] for individual in individuals]
            fitness = fitness_of(self.config.objective, results, ancestors)
            self._record(name, Generation(individuals=individuals, fitness=fitness))
            if is_new and ancestors:
                self.schedule.note_generation(time.monotonic() - started)
        self._work_done += work
        return [self.results[individual.id] for individual in individuals]

    def _failures(self, individuals: Sequence[Individual]) -> list[Result]:
        """The failures that stop the search: a whole generation, or anyone in the first."""
        results = [self.results[i.id] for i in individuals if i.id in self.results]
        failed = [result for result in results if result.outcome.status not in ("ok", "stopped")]
        return failed if len(failed) == len(individuals) or not individuals[0].generation else []

    def _record(self, name: str, generation: Generation) -> None:
        self.run.save_generation(name, generation)
        self.generations = dict(sorted((self.generations | {name: generation}).items()))

    def _evaluate(self, individuals: Sequence[Individual], work: float) -> None:
        experiment = self.experiment
        waiting = [individual for individual in individuals if individual.id not in self.results]
        if not waiting:
            return
        # Training time grows roughly as the root of the size.
        costs = {i.id: experiment.size_of(i.genes) ** 0.5 if i.genes else 1 for i in individuals}
        # The longest first, so that no worker is left alone with one at the end.
        waiting.sort(key=lambda i: -costs[i.id])
        jobs = {individual.id: experiment.job(individual) for individual in waiting}
        running = {experiment.executor.submit(tasks.evaluate, jobs[i.id]): i for i in waiting}

        def share(name: str) -> float:
            if name in self.results:
                return 1
            curve = jobs[name].folder / CURVE
            return len(read_json(curve)) / jobs[name].config["max_epoch"] if curve.exists() else 0

        while running:
            news = None
            if done := wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                individual = running.pop(future := done.pop())
                try:
                    outcome = future.result()
                except WorkerDiedError as error:
                    outcome = Outcome(status="killed", cause=str(error))
                    write_json(self.run.folder(individual.id) / RESULT, outcome.model_dump())
                news = Result(individual, outcome, self.config.objective.metric)
                self.results[individual.id] = news
                self._save()
            progress = (
                work * sum(share(n) * cost for n, cost in costs.items()) / sum(costs.values())
            )
            self._show(individuals[0], self._work_done + progress, news)

    def _show(self, individual: Individual, done: float, news: Result | None) -> None:
        config, schedule = self.config, self.schedule
        share = done / schedule.work
        if config.time_limit:
            share = max(share, schedule.elapsed / config.time_limit)
        stage = f"generation {individual.generation}/{config.generations}"
        stage = "finish" if individual.kind == "finalist" else stage
        self.display.update(stage, min(share, 1), self.results.values(), news)

    def _save(self) -> None:
        planned = [i for generation in self.generations.values() for i in generation.individuals]
        results = {i.id: self.results[i.id] for i in planned if i.id in self.results}
        genes = list(self.experiment.blueprint.genome.genes)
        rows = results_rows(results, self.generations.values(), genes)
        write(self.run.path / "results.csv", csv_table(rows))
        teaching = {i.teacher for i in planned if i.teacher and i.id not in results}
        self.run.prune(
            results, worth_keeping(self.config, list(results.values()), planned), teaching
        )
        self.schedule.save()
