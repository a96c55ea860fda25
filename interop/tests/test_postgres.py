"""Several nodes, on a real PostgreSQL and a real S3-compatible store."""

import json
import os
import shutil
import sqlite3
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from conftest import ROOT, eventually, ratchetflow, run, write_pipeline
from postgres import Postgres, free_port

PACK_WAIT_UNPACK = [
    {"task": "pack", "outputs": ["box"], "run": "head -c 12000000 /dev/zero > box/big"},
    {"approval": {"message": "Go on?"}},
    {"task": "unpack", "inputs": ["box"], "run": "wc -c < box/big"},
]


@pytest.fixture
def database():
    with Postgres() as database:
        yield database


@pytest.fixture
def bucket(start, monkeypatch):
    ports = {
        name: free_port()
        for name in [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port",
            "s3.port.grpc",
        ]
    }
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-real-secret"}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    for name, value in (keys | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true"}).items():
        monkeypatch.setenv(name, value)
    flags = [f"-{name}={port}" for name, port in ports.items()]
    os.mkdir("s3")
    with open("s3.log", "w") as log:
        start(
            "weed",
            "server",
            "-s3",
            "-dir=s3",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=64",
            "-master.raftHashicorp",
            *flags,
            port=ports["s3.port"],
            stderr=log,
        )
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(keys.values())]
    run(
        "curl",
        "-sf",
        "--retry",
        20,
        "--retry-all-errors",
        *signed,
        "-X",
        "PUT",
        f"{endpoint}/files",
    )
    return "s3://files/ratchetflow"


def ask(url, token="", body=None):
    data = None if body is None else json.dumps(body).encode()
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, data, {"x-workflow-token": token})
        ) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as refusal:
        return refusal.status, json.load(refusal)


def test_the_whole_suite_passes_on_postgresql(database):
    run(
        "cargo",
        "test",
        "--workspace",
        "--locked",
        "--test",
        "it",
        cwd=ROOT,
        env=os.environ | {"TEST_POSTGRES": database.url},
    )


def test_an_artifact_made_on_one_node_is_used_on_another(database, bucket, serve, monkeypatch):
    monkeypatch.setenv("RATCHETFLOW_STATE", database.url)
    write_pipeline([], PACK_WAIT_UNPACK)
    ratchetflow("deploy")
    waiting = ratchetflow("run", "--artifacts", bucket, exits=3)
    serve("--artifacts", bucket)
    assert "another node keeps them elsewhere" in ratchetflow("run", exits=2)["error"]["message"]
    assert ratchetflow("answer", waiting["run_id"], "true")["final_state"] == "12000000"


def test_only_a_deployment_changes_what_nodes_run(database, serve, monkeypatch):
    monkeypatch.setenv("RATCHETFLOW_STATE", database.url)
    Path("pipeline.yml").write_text("jobs: [{name: j, output: one}]")
    ratchetflow("deploy")
    url = serve("--trigger-rate-limit=0")
    Path("pipeline.yml").write_text("jobs: [{name: j, output: two}]")
    token = ratchetflow("token create")["token"]

    def output(url):
        return ask(f"{url}/api/v1/jobs/j/runs", token, {})[1]["final_state"]

    assert [output(serve()), output(url)] == ["one", "one"]
    ratchetflow("deploy")
    eventually(lambda: output(url) == "two")


def test_while_the_database_is_away_nothing_starts(database, serve, monkeypatch):
    monkeypatch.setenv("RATCHETFLOW_STATE", database.url.replace("tester", "tester:hunter22"))
    write_pipeline([], [{"task": "pay", "run": f"echo paid >> {Path.cwd()}/ledger"}])
    token, url = ratchetflow("token create")["token"], serve("pipeline.yml")
    database.crash()
    status, refusal = ask(f"{url}/api/v1/jobs/j/runs", token, {})
    assert (
        status,
        refusal["error"]["code"],
        ask(f"{url}/readyz")[0],
        ask(f"{url}/healthz")[0],
    ) == (503, "STATE_UNAVAILABLE", 503, 200)
    database.start()
    eventually(lambda: ask(f"{url}/readyz")[0] == 200)
    assert ask(f"{url}/api/v1/jobs/j/runs", token, {})[1]["status"] == "succeeded"
    assert Path("ledger").read_text() == "paid\n"
    assert "hunter22" not in Path("server.log").read_text()


@pytest.mark.parametrize("dump", sorted(ROOT.glob("crates/cli/tests/it/released/*/postgres.sql")))
def test_a_waiting_run_of_a_release_finishes(database, dump, monkeypatch):
    shutil.copytree(dump.parent, ".", dirs_exist_ok=True)
    run("psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file", dump, database.url)
    monkeypatch.setenv("RATCHETFLOW_STATE", database.url)
    monkeypatch.setenv("RATCHETFLOW_ARTIFACTS", "state/artifacts")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    [waiting] = ratchetflow("runs")
    assert ratchetflow("answer", waiting["run_id"], "done")["status"] == "succeeded"
    assert Path("ledger").read_text() == "kept\n"


def test_a_state_is_copied_there_and_back(database, bucket):
    write_pipeline([], PACK_WAIT_UNPACK)
    ratchetflow("token create")
    waiting = [ratchetflow("run", exits=3)["run_id"] for _ in range(2)]
    with sqlite3.connect(".ratchetflow/state.db") as state:
        state.executemany(
            "INSERT INTO takes VALUES ('p', 'j', 'r', ?)", [(str(n),) for n in range(1234)]
        )
    there = ["--state", database.url, "--artifacts", bucket]
    copy = ["ratchetflow", "state", "copy"]
    run(*copy, database.url, "empty", exits=2)
    run(*copy, ".ratchetflow", database.url, exits=2)
    run(*copy, ".ratchetflow", database.url, "--to-artifacts", bucket)

    run(*copy, ".ratchetflow", database.url, "--to-artifacts", bucket, exits=2)
    shutil.rmtree(".ratchetflow")
    assert ratchetflow("answer", waiting[0], "true", *there)["final_state"] == "12000000"

    run(*copy, database.url, "incomplete", exits=2)
    assert not Path("incomplete").exists()
    configured = {"RATCHETFLOW_STATE": database.url, "RATCHETFLOW_ARTIFACTS": bucket}
    run(*copy, database.url, ".ratchetflow", env=os.environ | configured)

    assert ratchetflow("answer", waiting[1], "true")["final_state"] == "12000000"
    assert len(ratchetflow("token list")) == 1
    assert sqlite3.connect(".ratchetflow/state.db").execute(
        "SELECT COUNT(*) FROM takes"
    ).fetchone() == (1234,)


def test_tls_is_verified(database):
    key, certificate = database.folder / "key.pem", database.folder / "certificate.pem"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        *names,
        "-keyout",
        key,
        "-out",
        certificate,
        user=database.user,
    )
    database.crash()
    database.start("ssl=on", f"ssl_key_file={key}", f"ssl_cert_file={certificate}")
    write_pipeline([], [{"task": "t", "run": "true"}])
    secure = f"{database.url}?sslmode=verify-full"
    assert "certificate" in ratchetflow("run", "--state", secure, exits=2)["error"]["message"]
    ratchetflow("run", "--state", f"{secure}&sslrootcert={certificate}")
