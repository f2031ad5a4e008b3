import pytest
from support import rows


@pytest.mark.parametrize("strategy", ["ga", "es", "random"])
def test_each_strategy_drives_a_search_with_teachers_and_parents(search, strategy):
    settings = (f"strategy={strategy}", "finish.epochs=0", "objective.selection=pareto")
    first = rows(search(*settings, "generations=1").path)
    table = rows(search(*settings, "generations=2").path)  # Resumes by replay.
    assert table[:4] == first and [row["status"] for row in table] == ["ok"] * 7
    assert all(row["teacher"] and row["parent"] for row in table[1:])
    assert len({row["params"] for row in table}) > 2
