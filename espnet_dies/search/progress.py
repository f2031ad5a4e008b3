"""A live bar on a terminal; plain lines in the log and wherever else the output goes."""

import logging
import time
from collections.abc import Iterable
from datetime import timedelta
from typing import Self

import rich
from rich.progress import BarColumn, Progress, TextColumn

from espnet_dies.evolution.selection import choose_model
from espnet_dies.search.config import SearchConfig
from espnet_dies.search.records import Result, points

QUIET_SECONDS = 120

log = logging.getLogger(__name__)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def describe(result: Result) -> str:
    outcome = result.outcome
    if not result.ok:
        return f"{result.id} {outcome.status}: {outcome.cause}"
    line = (
        f"{result.id} dev {result.metric.upper()} {result.error:.2f}, {outcome.params:,} parameters"
    )
    if outcome.overlong:
        line += f" ({outcome.overlong} training transcripts too long for CTC, left to attention)"
    return line


class Display:
    def __init__(self, config: SearchConfig) -> None:
        console = rich.get_console()
        columns = BarColumn(12), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, transient=True, disable=not console.is_terminal)
        self._task = self._bar.add_task("", total=1)
        self._config, self._said = config, time.monotonic()
        self._start: tuple[float, float] | None = None

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.live.stop()

    def update(
        self, stage: str, done: float, results: Iterable[Result], news: Result | None = None
    ) -> None:
        """`done` is the share of the whole search."""
        now, parts = time.monotonic(), [stage]
        if best := choose_model(points(results), self._config.max_params):
            metric = self._config.objective.metric.upper()
            parts.append(f"best dev {metric} {best.error:.2f} at {best.cost:,.0f} parameters")
        since, done_then = self._start = self._start or (now, done)
        if done > done_then:
            parts.append(f"about {clock((now - since) * (1 - done) / (done - done_then))} left")
        state = "; ".join(parts)
        self._bar.update(self._task, completed=done, description=state)
        if news or now - self._said > QUIET_SECONDS:
            log.info("%s", f"{describe(news)} | {state}" if news else state)
            self._said = now
