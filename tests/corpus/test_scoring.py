import random
import re
import shutil
import subprocess

import pytest

from espnet_dies.corpus.scoring import count_errors, error_rates


def test_rates_by_hand():
    rates = error_rates({"a": "GO ON", "b": "NO"}, {"a": "GO  IN", "b": ""})
    assert (rates.cer, rates.wer) == pytest.approx((100 * 3 / 7, 100 * 2 / 3))


def test_counts_equal_sclites(tmp_path):
    sclite = shutil.which("sclite") or shutil.which("sclite", path="/usr/lib/sctk/bin")
    if not sclite:
        pytest.skip("install sctk")
    pick = random.Random(0)
    sides = {
        side: [pick.choices("ABCDEF"[: 2 + n % 5], k=pick.randint(low, 14)) for n in range(3000)]
        for side, low in (("ref", 1), ("hyp", 0))
    }
    for side, lines in sides.items():
        text = "".join(f"{' '.join(words)} (s-{n:04})\n" for n, words in enumerate(lines))
        (tmp_path / side).write_text(text)
    arguments = ["-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm", "-o", "pralign", "stdout"]
    report = subprocess.check_output([sclite, *arguments], cwd=tmp_path, text=True)
    found = re.findall(r"Scores: \(#C #S #D #I\) \d+ (\d+) (\d+) (\d+)", report)
    ours = [count_errors(*pair) for pair in zip(*sides.values(), strict=True)]
    assert ours == [sum(map(int, counts)) for counts in found]
