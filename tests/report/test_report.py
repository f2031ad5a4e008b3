import csv
import io
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from espnet_dies.errors import UserError
from espnet_dies.files import read_json, write_json
from espnet_dies.report.intervals import estimate_cer
from espnet_dies.report.page import write_report
from espnet_dies.report.runs import Heard
from espnet_dies.tables import csv_table, latex_table, markdown_table

NASTY = "=<img src=x onerror=alert(1)> $a_b$ & 100% | \\x"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def named(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def in_chromium(path, scratch):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={scratch}"]
    done = subprocess.run([*command, path.as_uri()], capture_output=True, text=True, check=True)
    return Page(done.stdout)


def table(out, name):
    with (out / "tables" / f"{name}.csv").open() as rows:
        return {row[0]: row[1:] for row in csv.reader(rows)}


def test_a_runs_page_in_a_browser(search, mini, tmp_path):
    data = shutil.copytree(mini, tmp_path / "data")
    (data / "train_dev/text").write_text("fash-an251-b MARCH THIRTEEN NINETEEN <img>\n")
    run, out = search(exp=NASTY, data=data), tmp_path / "out"
    page = in_chromium(write_report([run.path], out), tmp_path / "profile")
    assert f"Recommended: {run.choose().id}" in page.text and NASTY in page.text
    assert "<img>" in page.text and "eunits: " in page.text
    assert not page.named("img") and not page.named("script") and not page.named("link")
    figures = [figure["id"] for figure in page.named("figure")]
    assert figures == ["front", "progress", "family", "genes", "learning"]
    assert len(page.named("circle")) == 2 * len(run.results())
    assert all((out / link["href"]).stat().st_size for link in page.named("a"))
    assert (out / "figures/front.pdf").read_bytes().startswith(b"%PDF")
    cer = run.choose().outcome.dev_cer
    assert table(out, "table3")["dev CER"][0].startswith(f"{cer:.2f} [")
    row = re.findall(r"^\| dev .*", (run.path / "RESULTS.md").read_text(), re.MULTILINE)[1]
    assert [cell.strip() for cell in row.split("|")][3::5] == ["29", f"{cer:.1f}"]


def test_seeds_are_pooled_and_other_runs_stand_beside_them(search, tmp_path):
    runs = [search(f"seed={seed}", "generations=1", exp=f"_s{seed}") for seed in (0, 1)]
    runs.append(search("mode=cma", "generations=1", exp="$plain$"))
    page = Page(write_report([run.path for run in runs], tmp_path / "out").read_text())
    assert [figure["id"] for figure in page.named("figure")] == ["fronts", "progress"]
    best, rows = [run.choose().outcome.dev_cer for run in runs], table(tmp_path / "out", "table3")
    assert rows[""] == ["_s0 (2 seeds)", "$plain$"]
    assert rows["dev CER"][0].startswith(f"{np.mean(best[:2]):.2f} [")
    assert rows["dev CER less _s0 (2 seeds)'s"][1].startswith(f"{best[2] - np.mean(best[:2]):+.2f}")

    manifest = runs[2].manifest()
    manifest["data"]["valid"]["fingerprint"] = "other"
    write_json(runs[2].manifest_file, manifest)
    with pytest.raises(UserError, match="different dev sets"):
        write_report([run.path for run in runs], tmp_path / "out")


def test_mostly_failed_one_individual_and_empty_runs(search, tmp_path):
    run = search("finish.epochs=0")

    def text():
        return Page(write_report([run.path], tmp_path / "out", for_paper=False).read_text()).text

    initial, *children = sorted(run.path.glob("individuals/*/result.json"))
    for path in children:
        write_json(path, {"status": "error", "cause": NASTY, "params": read_json(path)["params"]})
    assert "6 in all" in text() and NASTY in text()
    for path in children:
        path.unlink()
    assert "nothing has beaten it" in text()
    initial.unlink()
    assert "No model to recommend yet" in text()


def test_another_page_is_not_overwritten(search, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UserError, match="not a report"):
        write_report([search("generations=0").path], tmp_path)


def test_intervals_resample_speakers_and_pair_differences():
    def heard(speakers):  # Half of the speakers get one character in ten wrong.
        texts = ["abcdefghij", "abcdefghiX"]
        return [Heard(str(n), speakers(n), texts[0], texts[n % 2]) for n in range(400)]

    by_utterance = estimate_cer([heard(lambda n: None)])
    margin = 1.96 * 10 * (0.25 / 400) ** 0.5
    assert by_utterance.interval == pytest.approx((5 - margin, 5 + margin), abs=0.06)
    two = heard(lambda n: str(n % 2))
    assert estimate_cer([two]).interval == (0, 10)
    worse = [replace(h, hypothesis="X" + h.hypothesis[1:]) for h in two]
    assert f"{estimate_cer([worse]) - estimate_cer([two]):+}" == "+10.00 [+10.00, +10.00]"


def test_searches_with_the_same_seeds_are_paired_by_seed():
    def estimate(errors):
        texts = ["X" * count + "a" * (10 - count) for count in errors.values()]
        return estimate_cer([[Heard("u", None, "a" * 10, text)] for text in texts], list(errors))

    plain = estimate({0: 1, 1: 4, 2: 7})
    assert f"{estimate({2: 8, 0: 2, 1: 5}) - plain:+}" == "+10.00 [+10.00, +10.00]"
    low, high = (estimate({3: 2, 4: 5, 5: 8}) - plain).interval
    assert low < 0 < 20 < high


def test_text_stays_text_in_every_table_format():
    rows = [["name", "change"], [NASTY, "-1.5 [-2.0, +1.0]"]]
    assert list(csv.reader(io.StringIO(csv_table(rows))))[1] == [f"'{NASTY}", rows[1][1]]
    assert r"=\<img src=x onerror=alert(1)> \$a_b\$ \& 100% \| \\x" in markdown_table(rows)
    assert r"\$a\_b\$ \& 100\% \textbar{} \textbackslash{}x &" in latex_table(rows)
