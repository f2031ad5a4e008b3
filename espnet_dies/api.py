"""The Python interface. A fault that you can mend raises `UserError`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from espnet_dies.errors import UserError
from espnet_dies.evolution.genes import Gene
from espnet_dies.evolution.minimise import Evaluation, minimise
from espnet_dies.search import exports
from espnet_dies.search.records import results_rows
from espnet_dies.search.request import as_override
from espnet_dies.search.run_directory import RunDirectory
from espnet_dies.search.setup import check_request
from espnet_dies.search.site import Machines, Site
from espnet_dies.search.start import run_search

if TYPE_CHECKING:
    import pandas

__all__ = ["Evaluation", "Gene", "Machines", "UserError", "export", "minimise", "results", "search"]

type Place = str | Path


def search(
    config: Place,
    *,
    train: Place,
    valid: Place,
    exp: Place,
    overrides: Mapping[str, Any] | None = None,
    machines: Machines | None = None,
) -> "pandas.DataFrame":
    """Start or resume a search, as `espnet-dies search` does, and return its `results`."""
    site = Site(Path(train), Path(valid), Path(exp), machines or Machines())
    words = [*map(as_override, (overrides or {}).items())]
    run_search(check_request(config, words, site.train, site.valid), site)
    return results(exp)


def results(exp: Place) -> "pandas.DataFrame":
    """The rows of `results.csv` by id, with `test_cer` and the like once a set is decoded."""
    import pandas

    run = RunDirectory(Path(exp))
    run.manifest()
    found = run.results()
    genes = dict.fromkeys(name for result in found.values() for name in result.individual.genes)
    header, *rows = results_rows(found, run.generations().values(), list(genes))
    table = pandas.DataFrame(rows, columns=header).set_index("id")
    for name in found:
        for data, rates in run.scores(name).items():
            table.loc[name, [f"{data}_cer", f"{data}_wer"]] = rates["cer"], rates["wer"]
    return table


def export(
    exp: Place, out: Place, *, max_params: int | None = None, name: str | None = None
) -> str:
    """Write the chosen model, or the individual `name`, for stock ESPnet. Returns its id."""
    run = RunDirectory(Path(exp))
    result = exports.find_result(run, name) if name else run.choose(max_params)
    exports.export(run, result, Path(out))
    return result.id
