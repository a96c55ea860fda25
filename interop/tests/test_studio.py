"""The studio in real Chromium. With SCREENSHOTS=DIR, each page that is looked at is saved there."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import PEERS, ROOT, eventually, ratchetflow, run
from playwright.sync_api import expect, sync_playwright

PASSWORD = "correct horse"
AXE = (ROOT / "interop/node_modules/axe-core/axe.min.js").read_text()
SCREENS = {"wide": (1280, 800, "light"), "phone": (390, 780, "dark")}
expect.set_options(timeout=30_000)


@pytest.fixture
def visit():
    """Opens a page in a browser of its own. A script error or a breach of the policy fails."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def visit(url):
            page = browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(url)
            return page

        yield visit
    assert faults == []


def look(page, name):
    """The page has no serious finding of axe, and never scrolls sideways."""
    page.wait_for_load_state()
    page.evaluate(AXE)
    for screen, (width, height, scheme) in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=scheme)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{screen}.png", full_page=True, caret="initial")
        findings = page.evaluate("axe.run({preload: false})")["violations"]
        assert [
            (found["id"], found["nodes"][0]["html"])
            for found in findings
            if found["impact"] in ("serious", "critical")
        ] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def fill(page, **fields):
    for label, text in fields.items():
        page.get_by_label(re.compile(f"^{label}")).first.fill(text)


def set_up(visit):
    link = eventually(lambda: re.search(r"\S+/setup/\S+", Path("server.log").read_text()))[0]
    page = visit(link)
    look(page, "setup")
    fill(page, Name="ada", Password=PASSWORD)
    press(page, "Create and sign in")
    return page


def test_from_the_first_link_to_an_approved_refund(serve, visit):
    run("ratchetflow", "init")
    file = Path("refund.yml")
    text = file.read_text().replace("- approval:", "- approval:\n      approvers: [finance]")
    file.write_text(text.replace("  plan:", "  demo: true\n  plan:"))
    url = serve(file, "shop.yml", "--demo")
    admin = set_up(visit)
    look(admin, "jobs-empty")
    press(admin, "Users", "link")
    fill(admin, Name="dana", Password=PASSWORD, Groups="finance")
    press(admin, "Save user")
    look(admin, "users")
    press(admin, "Inbox", "link")
    look(admin, "inbox-empty")

    admin.goto(f"{url}/jobs/refund.yml/refund/api")
    look(admin, "tokens-empty")
    press(admin, "Create token")
    look(admin, "tokens")
    press(admin, "MCP", "tab")
    expect(admin.get_by_role("switch")).not_to_be_checked()
    admin.get_by_role("switch").click()
    expect(admin.get_by_role("switch")).to_be_checked()
    look(admin, "mcp")
    press(admin, "Copy")
    (server,) = json.loads(admin.evaluate("navigator.clipboard.readText()"))["mcpServers"].values()

    press(admin, "Runs", "link")
    look(admin, "job-empty")
    call = ["--method", "tools/call", "--tool-name", "run_refund", "--tool-arg", "amount=250"]
    header = f"Authorization: {server['headers']['Authorization']}"
    run("mcp-inspector", "--cli", server["url"], "--stored-auth-only", "--header", header, *call)
    admin.get_by_role("row").filter(has_text="waiting").get_by_role("link").click()
    look(admin, "run-waiting")

    dana = visit(f"{url}/inbox")
    look(dana, "sign-in")
    fill(dana, Name="dana", Password=PASSWORD)
    press(dana, "Sign in")
    look(dana, "inbox")
    fill(dana, Comment="Receipt seen")
    dana.keyboard.press("Enter")
    assert ratchetflow("runs", file=file)[0]["status"] == "waiting"
    press(dana, "Approve")
    expect(admin.locator("#ends")).to_contain_text("refund_id")
    admin.get_by_text("approved by dana").click()
    expect(admin.get_by_text("Receipt seen")).to_be_visible()
    look(admin, "run")
    press(admin, "MCP servers", "link")
    expect(admin.get_by_text("connected")).to_be_visible()
    look(admin, "servers")

    guest = visit(admin.url)
    press(guest, "Try it as a guest")
    press(guest, "Inbox", "link")
    guest.goto(admin.url)
    expect(guest.get_by_text("DEMO_READ_ONLY")).to_be_visible()
    look(guest, "refused")
    press(guest, "Go to the jobs", "link")
    expect(guest.get_by_text("get_order")).to_have_count(0)
    press(guest, "refund", "link")
    fill(guest, amount="-1")
    press(guest, "Run")
    expect(guest.get_by_label("amount")).to_have_accessible_description(re.compile("minimum"))
    look(guest, "job-refused")
    fill(guest, amount="5")
    press(guest, "Run")
    expect(guest.get_by_role("heading", level=1)).to_contain_text("succeeded")


def test_waits_of_each_kind_a_conversation_and_an_edit(serve, visit, web):
    shutil.copy(PEERS / "showcase.yml", "pipeline.yml")
    reply = {
        "choices": [{"message": {"content": "The total is wrong. <b>Check</b> the tax."}}],
        "usage": {"prompt_tokens": 412, "completion_tokens": 38},
    }
    url = serve("pipeline.yml", MODEL_URL=web(lambda *_: reply))
    page = set_up(visit)
    page.goto(f"{url}/jobs/pipeline.yml/review")
    press(page, "Run")
    expect(page.locator(".wait")).to_have_count(2)
    page.locator("summary", has_text="412 tokens").click()
    expect(page.locator("#timeline")).to_contain_text("<b>Check</b>")
    look(page, "run-branches")

    press(page, "Inbox", "link")
    look(page, "inbox-forms")
    fill(page, days="many")
    press(page, "Answer")
    expect(page.get_by_label("days")).to_have_value("many")
    fill(page, days="3")
    press(page, "Answer")
    press(page, "Reject")
    expect(page.get_by_role("heading", level=1)).to_contain_text("failed")
    look(page, "run-failed")
    press(page, "Resume…", "link")
    look(page, "resume")
    press(page, "Resume")
    press(page, "Cancel run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("aborted")
    press(page, "review", "link")
    look(page, "job")

    press(page, "Edit", "link")
    editor, text = page.get_by_role("textbox"), Path("pipeline.yml").read_text()
    editor.fill(text.replace("description:", "descripton:"))
    press(page, "Save")
    expect(page.locator(".editor mark")).to_contain_text("unknown key")
    look(page, "editor")
    editor.fill(text.replace("a complaint", "one complaint"))
    press(page, "Save")
    press(page, "Versions", "link")
    expect(page.locator(".added")).to_contain_text("one complaint")
    look(page, "versions")
    press(page, "Jobs", "link")
    look(page, "jobs")
