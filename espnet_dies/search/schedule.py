"""How long a search will take, and how it is cut to a time limit."""

import logging
import math
import time
from collections.abc import Sequence

from espnet_dies.errors import counted
from espnet_dies.files import read_json, write_json
from espnet_dies.search import tasks
from espnet_dies.search.breeding import initial_individual
from espnet_dies.search.config import count_of, originals
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.finish import finalist, finish_sizes, places_left
from espnet_dies.search.records import Individual, Result

# Rough allowances, in initial epochs: a teacher, and an individual's set-up and decoding.
TEACHER_FACTOR, OVERHEAD_EPOCHS = 1.3, 1
SAFETY = 0.92
# The share of a time limit that the initial individual may keep, as all that follows builds on
# it, and that one generation may take from a finish.
STAGE_SHARE = 0.25
# With more of its epochs than this, a small finalist catches up without a relay.
RELAY_BELOW = 0.5
# Leaving out the largest of two sizes would leave only the one that gives up most accuracy.
FEWEST_FINALISTS = 2

log = logging.getLogger(__name__)


class Schedule:
    """Without a time limit, nothing here depends on a clock."""

    def __init__(self, experiment: Experiment, started: float) -> None:
        self._experiment, config = experiment, experiment.config
        self._clock = experiment.run.path / "clock.json"
        before = read_json(self._clock)["seconds"] if self._clock.exists() else 0
        self._origin = started - float(before)
        self.initial_epochs: int = experiment.blueprint.asr["max_epoch"]
        inherits = config.inherit.weights or config.parent
        inherited = count_of(config.inherit.epochs, self.initial_epochs) if inherits else 0
        self.child_epochs = inherited or self.initial_epochs
        self._longest_finish = count_of(config.finish.epochs, self.initial_epochs)
        self._finish_epochs, self._generation_seconds = self._longest_finish, 0.0
        self._pace, self._is_relay, self._breeds = 0.0, False, True
        if config.time_limit:
            self._cut(max(SAFETY * (config.time_limit - (time.monotonic() - started)), 0))

    def _cut(self, seconds: float) -> None:
        config = self._experiment.config
        fewest = min(config.min_epochs.child, self.child_epochs) if self._finish_epochs else 1
        scale = min(seconds / self.estimate(), 1)
        stage = STAGE_SHARE * seconds / self._pace
        shortened = math.ceil(max(self.initial_epochs * scale, stage)) or 1
        self.initial_epochs = min(shortened, self.initial_epochs)
        self.child_epochs = math.ceil(self.child_epochs * math.sqrt(scale)) or 1
        while scale < 1 and self._finish_epochs and self.child_epochs > 1:
            if self.generation_work <= stage:
                break
            self.child_epochs -= 1
            scale = min(seconds / (self._pace * self.work), 1)  # The finish gains what they lose.
        if config.generations and self.child_epochs < fewest:
            log.info(
                "time_limit leaves each child %s, under min_epochs.child, so only the initial "
                "individual and the finalists train. Allow more time or workers to evolve them.",
                counted(self.child_epochs, "epoch"),
            )
            self._breeds = False
            scale = min(seconds / (self._pace * self.work), 1)
        self._finish_epochs = math.ceil(self._finish_epochs * scale)
        # A relay would leave a second worker idle, and so cost the largest finalist its epochs.
        may_relay = self._experiment.workers == 1 and config.finish.relay.epochs
        self._is_relay = bool(may_relay) and scale < RELAY_BELOW
        self._generation_seconds = self._pace * self.generation_work

    @property
    def elapsed(self) -> float:
        """Over all the runs of this search."""
        return time.monotonic() - self._origin

    def save(self) -> None:
        write_json(self._clock, {"seconds": self.elapsed})

    def _work(self, count: int, epochs: int, taught: bool = True) -> float:
        config = self._experiment.config
        # An outside teacher is in the initial epoch's time already.
        factor = TEACHER_FACTOR if taught and config.mode != "cma" and not originals(config) else 1
        return math.ceil(count / self._experiment.workers) * (epochs * factor + OVERHEAD_EPOCHS)

    @property
    def generation_work(self) -> float:
        """In epochs of the initial model on the busiest worker."""
        return self._work(self._experiment.config.population, self.child_epochs)

    @property
    def finish_work(self) -> float:
        """The smaller finalists count as half."""
        count = 1 + (len(finish_sizes(self._experiment.config)) - 1) // 2
        taught = self._experiment.config.finish.values.get("teaching.mu") != 0
        more_data = len(self._experiment.train.utterances) / len(
            self._experiment.searched.utterances
        )
        return (
            more_data * self._work(count, self._finish_epochs, taught) if self._finish_epochs else 0
        )

    @property
    def initial_work(self) -> float:
        return self.initial_epochs + OVERHEAD_EPOCHS

    @property
    def work(self) -> float:
        generations = self._experiment.config.generations
        finish = self.finish_work if generations else 0
        return self.initial_work + self._breeds * generations * self.generation_work + finish

    def time_an_epoch(self) -> float:
        experiment = self._experiment
        job = experiment.job(initial_individual(experiment, self.initial_epochs))
        return experiment.executor.submit(tasks.epoch_seconds, job).result()

    def estimate(self) -> float:
        """Seconds for the whole search, if all models were as slow as the initial one."""
        self._pace = self.time_an_epoch()
        return self._pace * self.work

    def note_generation(self, seconds: float) -> None:
        self._generation_seconds = seconds

    def has_time_for_generation(self, is_first: bool) -> bool:
        limit = self._experiment.config.time_limit
        needed = self._generation_seconds + self._pace * self.finish_work
        return limit is None or (self._breeds and (is_first or self.elapsed + needed <= limit))

    def plan_finish(
        self, last: int, ancestors: Sequence[Result], done: Sequence[Result]
    ) -> list[Individual]:
        """The finalists, or a relay's next. The largest gives way if it would be too short."""
        config = self._experiment.config
        places = places_left(config, last, done)
        planned = self._fit_finalists(last, ancestors, done, places)
        epochs = planned[0].values["max_epoch"]
        is_short = epochs < min(config.min_epochs.finalist, self._longest_finish)
        if config.time_limit and is_short and not done and len(places) > FEWEST_FINALISTS:
            log.info(
                "time_limit leaves the largest finalist %s, under min_epochs.finalist, so its "
                "time goes to the smaller ones.",
                counted(epochs, "epoch"),
            )
            return self._fit_finalists(last, ancestors, done, places[1:])
        return planned

    def _fit_finalists(
        self, last: int, ancestors: Sequence[Result], done: Sequence[Result], places: range
    ) -> list[Individual]:
        """Those that train next, with the epochs that fit, found by timing each."""
        experiment, config = self._experiment, self._experiment.config
        is_relay = bool(done) or self._is_relay
        now, later = (places[:1], places[1:]) if is_relay else (places, range(0))
        following = count_of(config.finish.relay.epochs, self._longest_finish)
        longest, before = (following, done[-1].id) if done else (self._longest_finish, None)

        def plan(epochs: int) -> list[Individual]:
            return [finalist(experiment, last, k, ancestors, epochs, before, is_relay) for k in now]

        if config.time_limit is None:
            return plan(longest)
        loads, jobs = [0.0] * experiment.workers, map(experiment.job, plan(longest))
        for pace in experiment.executor.map(tasks.epoch_seconds, jobs):
            loads[loads.index(min(loads))] += pace
        # In a relay, one that overruns only shortens the next, so the last alone needs a margin.
        share = longest / (longest + len(later) * following) if later else SAFETY
        fitting = int(share * (config.time_limit - self.elapsed) / max(loads)) - 2 * OVERHEAD_EPOCHS
        return plan(min(max(fitting, 1), longest))
