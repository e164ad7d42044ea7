"""The server's benchmark reports each of its targets. Nothing here depends on speed."""

import sys
from dataclasses import replace

import pytest

from benchmarks.data import Store
from benchmarks.sections import server
from benchmarks.setting import Setting


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark needs Linux.")
def test_each_target_gets_a_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "SMALL", replace(server.SMALL, runs=1))
    monkeypatch.setattr(server, "REPLAYS", 1)
    table = server.measure(Setting(Store(tmp_path, 0.01, None), tmp_path, repeats=1, peers=None))
    assert [row["result"] in ("met", "**missed**") for row in table.rows] == [True] * 3
