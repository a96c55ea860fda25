"""Short forms of the crash test."""

import json

import pytest
from conftest import ROOT, run


@pytest.mark.parametrize("args", [["--kills=40"], ["--kills=6", "--nodes=3"]], ids=["one", "three"])
def test_no_run_is_lost_and_no_write_repeats(args):
    counts = json.loads(run("python", ROOT / "interop/chaos/chaos.py", *args))
    assert counts["faults"] == 0 < counts["uncertain"]
    assert counts["repeated attempts"] > 0
    assert counts["resumes"] > 0
