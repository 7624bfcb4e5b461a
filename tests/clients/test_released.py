"""Released databases with a source, a sink and a published table. `released/build.sh` made each; none is made again."""

import shutil
from pathlib import Path

import polars
import pytest


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_its_source_and_sink_go_on_from_where_they_were(stopped, release):
    shutil.copytree(Path(__file__).parent / "released" / release, stopped.folder / "db")
    (stopped.folder / "in").mkdir()
    (stopped.folder / "in/a.csv").write_text("n\n1\n2\n")
    (stopped.folder / "in/b.csv").write_text("n\n4\n")
    stopped.sync()
    assert stopped.rows("FROM t ORDER BY n") == ["1", "2", "3", "4"]
    assert sorted(polars.read_csv(stopped.folder / "out/*.csv")["n"]) == [3, 4]
    stopped.cli("OPTIMIZE")
    assert sorted(polars.read_delta(str(stopped.folder / "db/delta/t"))["n"]) == [1, 2, 3, 4]
    stopped.succeeds("verify")
