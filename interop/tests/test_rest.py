"""The REST API against its own description, and webhooks against their standard's library."""

import base64

from conftest import ratchetflow, run, write_pipeline
from standardwebhooks import Webhook


def test_schemathesis_finds_no_fault(serve):
    write_pipeline([], [{"ask": {"message": "Why?"}}])
    token, url = (
        ratchetflow("token create")["token"],
        serve("pipeline.yml", "--trigger-rate-limit=0"),
    )
    with open("schemathesis.toml", "w") as settings:
        settings.write('[parameters]\njob = "j"\n')
    # Whether an input or an answer fits depends on the job, which the description cannot say.
    checks = ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    bearer = f"Authorization: Bearer {token}"
    run(
        "schemathesis",
        "run",
        f"{url}/api/v1/openapi.json",
        "-H",
        bearer,
        *checks,
        "--seed",
        1,
        "-n",
        40,
    )
    assert len(ratchetflow("runs")) > 10, "its requests got past the guards"


def test_a_webhook_verifies(web, monkeypatch):
    secret, verified = "whsec_" + base64.b64encode(b"0123456789abcdef01234567").decode(), []
    monkeypatch.setenv("SECRET", secret)
    url = web(lambda _, headers, body: verified.append(Webhook(secret).verify(body, dict(headers))))
    write_pipeline(
        [], [{"approval": {"message": "Grüße?"}}], notify={"url": url, "secret_env": "SECRET"}
    )
    waiting = ratchetflow("run", exits=3)
    assert [notice["run"]["waiting"] for notice in verified] == [waiting["waiting"]]
