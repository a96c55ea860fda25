"""A real disk that fills up or is read-only, and a clock that jumps."""

import json
import os
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from conftest import eventually, ratchetflow, run, write_pipeline
from postgres import free_port
from world import World

# The state is on a small disk that only the server can see, except through /proc.
ON_SMALL_DISK = "mkdir disk && mount -t tmpfs -o size=8m none disk && cp -r .ratchetflow disk/state"
PRIVATELY = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


@pytest.fixture
def world():
    with World() as world:
        yield world
        world.shutdown()


def publish(world, *steps):
    write = {"mcp": "world", "tool": "write", "arguments": {"key": {"pointer": "/payload/key"}}}
    write_pipeline([{"name": "world", "endpoint": world.url}], [*steps, write])
    ratchetflow("publish")
    return ratchetflow("token create")["token"]


def api(url, token, path, body=None):
    headers = {"x-workflow-token": token, "content-type": "application/json"}
    request = Request(f"{url}/api/v1{path}", body and json.dumps(body).encode(), headers)
    try:
        return json.load(urlopen(request))
    except HTTPError as refusal:
        return json.load(refusal)


def test_a_full_disk_refuses_runs_and_loses_none(world, start):
    token, port = publish(world), free_port()
    serve = f"exec ratchetflow serve pipeline.yml --state disk/state --listen 127.0.0.1:{port}"
    server = start(*PRIVATELY, f"{ON_SMALL_DISK} && {serve}", port=port)
    url = f"http://127.0.0.1:{port}"

    def begin(key):
        return api(url, token, "/jobs/j/runs", {"input": {"key": key}})

    before = begin("before")
    filler = Path(f"/proc/{server.pid}/cwd/disk/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(16 << 20))
    error = begin("during")["error"]
    assert error["code"] == "STATE_UNAVAILABLE"
    assert "full" in error["message"]

    filler.unlink()
    assert begin("after")["status"] == "succeeded"
    assert api(url, token, f"/runs/{before['run_id']}")["status"] == "succeeded"
    assert world.ledger == {"before": 1, "after": 1}


def test_a_read_only_disk_starts_nothing(world):
    publish(world)
    command = 'ratchetflow run pipeline.yml --state disk/state --json --input \'{"key": "a"}\''
    script = f"{ON_SMALL_DISK} && mount -o remount,bind,ro disk && {command}"
    error = json.loads(run(*PRIVATELY, script, exits=2))["error"]
    assert error["code"] == "STATE_UNAVAILABLE"
    assert "Read-only" in error["message"]
    assert not world.ledger


def test_a_clock_that_jumps_neither_approves_nor_loses_a_run(world, serve):
    def set_clock(offset):
        Path("next").write_text(offset)
        os.replace("next", "clock")

    token = publish(world, {"approval": {"message": "ok?", "timeout": "1d"}})
    set_clock("+0")
    url = serve(
        "pipeline.yml",
        LD_PRELOAD=str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
        FAKETIME_TIMESTAMP_FILE=str(Path("clock").absolute()),
        FAKETIME_NO_CACHE="1",
        FAKETIME_DONT_FAKE_MONOTONIC="1",
    )
    kept, late = (
        "/runs/" + api(url, token, "/jobs/j/runs", {"input": {"key": key}})["run_id"]
        for key in ("kept", "late")
    )

    set_clock("-400d")
    time.sleep(1)
    assert api(url, token, f"{kept}/resume", {"response": True})["status"] == "succeeded"
    assert api(url, token, late)["status"] == "waiting"

    set_clock("+2d")
    eventually(lambda: api(url, token, late)["status"] == "aborted")
    assert "error" in api(url, token, f"{late}/resume", {"response": True})
    assert world.ledger == {"kept": 1}
