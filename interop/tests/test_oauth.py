"""Logins against a real authorization server."""

import subprocess
import time

import httpx
import pytest
from conftest import PEERS, free_port, ratchetflow, write_pipeline


@pytest.fixture
def origin(start):
    port = free_port()
    start("node", PEERS / "protected_server.ts", free_port(), port, port=port)
    return f"http://127.0.0.1:{port}"


def declare(origin, **auth):
    server = {"name": "s", "endpoint": f"{origin}/mcp", "auth": auth}
    write_pipeline([server], [{"mcp": "s", "tool": "whoami"}] * 5)


def test_a_headless_login_survives_two_processes_at_expiry(origin):
    declare(origin, type="oauth")
    command = ["ratchetflow", "mcp", "login", "pipeline.yml", "s", "--no-browser"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as login,
        httpx.Client(follow_redirects=True) as browser,
    ):
        address = next(line.strip() for line in login.stderr if line.strip().startswith("http"))
        page = browser.get(address)
        page = browser.post(page.url, data={"prompt": "login", "login": "u", "password": "p"})
        browser.post(page.url, data={"prompt": "consent"})
        assert login.wait() == 0, login.stderr.read()

    for expiries in (1, 2):
        time.sleep(4.5)
        runs = [
            subprocess.Popen(["ratchetflow", "run", "pipeline.yml"], stdout=subprocess.PIPE)
            for _ in "ab"
        ]
        assert [run.communicate()[0] for run in runs] == [b"u\n", b"u\n"]
        assert httpx.get(f"{origin}/refreshes").json() == expiries


def test_client_credentials(origin, monkeypatch):
    monkeypatch.setenv("SECRET", "machine-secret")
    declare(origin, type="client_credentials", client_id="machine", client_secret_env="SECRET")
    assert ratchetflow("run")["final_state"] == "a machine"
