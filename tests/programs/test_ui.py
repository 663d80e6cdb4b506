"""The operator's path through the real Dagster UI, in headless Chromium."""

import contextlib
import json
import re
import shutil
import signal
import socket
import ssl
import subprocess
import time
import urllib.request

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from mindxtrain_assets.clients.process import free_port
from mindxtrain_assets.pipeline.run_folder import RunFolder
from mindxtrain_assets.provenance.signing.ledger import Ledger
from mindxtrain_assets.resources.instance import open_instance
from tests.api.test_mcp import call, over_http
from tests.services import completion, service
from tests.support import PROGRAM, REPOSITORY, Program

pytestmark = pytest.mark.slow
BRIEF = "quantize.enabled=false, autotune.enabled=false"
QUIET_BROWSER = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@contextlib.contextmanager
def serving(command, environment, stop):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    server = subprocess.Popen(
        [*command, "--port", str(port)],
        env=environment,
        cwd=REPOSITORY,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        for _ in range(180):
            assert server.poll() is None
            with contextlib.suppress(OSError):
                urllib.request.urlopen(f"{address}/server_info", timeout=5).close()
                break
            time.sleep(1)
        yield address
    finally:
        server.send_signal(stop)
        server.wait(120)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        tab = browser.new_page(viewport={"width": 1600, "height": 1000})
        tab.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        tab.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield tab


def launch(page, button):
    """Then leaves the page, whose polling would take half a core from the run."""
    with page.expect_response(lambda response: "mutation Launch" in (response.request.post_data or "")):
        page.get_by_role("button", name=button).click()
    page.goto("about:blank")


def choose_generation(page, job, name):
    page.goto(job)
    page.get_by_role("button", name="Materialize all").click()
    expect(page.get_by_role("button", name="Add a partition")).to_be_visible()
    expect(page.get_by_text("Loading pipeline")).to_have_count(0)
    page.get_by_text("Select a partition or create one").click()
    page.get_by_text(name, exact=True).first.click()
    page.get_by_text("Launch runs to materialize").click()


@pytest.mark.longest
def test_add_a_generation_choose_a_recipe_materialize_and_browse(page, tmp_path, recipe_file):
    cli = Program(tmp_path)
    with serving([*PROGRAM, "ui"], cli.environment, signal.SIGTERM) as address:
        page.goto(f"{address}/locations/mindxtrain/jobs/generation")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Add a partition").click()
        page.get_by_placeholder("name").fill("clicked")
        with page.expect_response(lambda response: "AddDynamicPartition" in (response.request.post_data or "")):
            page.get_by_role("button", name="Save").click()
        # Dagster only sometimes selects the new partition, so start afresh.
        choose_generation(page, f"{address}/locations/mindxtrain/jobs/generation", "clicked")
        page.get_by_role("dialog").get_by_text("Config", exact=True).click()
        page.get_by_role("button", name="Add config").click()
        page.locator(".cm-s-config-editor").click()
        page.keyboard.insert_text(f"ops: {{recipe: {{config: {{recipe: '{recipe_file}', overrides: [{BRIEF}]}}}}}}")
        page.wait_for_timeout(3000)  # The editor hands its text on after a pause.
        page.get_by_role("button", name="Save config").click()
        launch(page, "Launch 1 run")

        deadline = time.monotonic() + 720
        while not any(tmp_path.glob("gates/clicked/*.json")):
            assert time.monotonic() < deadline
            time.sleep(1)
        page.goto(f"{address}/runs")
        expect(page.get_by_text("Success", exact=True).first).to_be_visible()
        assert cli("receipt", cli.run_folder("clicked")).code == 0

        for asset, text in {
            "dream_corpus": "48 trained",
            "eval_report": "lookup",
            "mei_score": "decode_throughput",
        }.items():
            page.goto(f"{address}/assets/{asset}?view=partitions&partition=clicked")
            expect(page.get_by_text(text).first).to_be_visible()
        page.goto(f"{address}/assets/dream_corpus?view=partitions&partition=clicked")
        with page.expect_popup() as opened:
            page.get_by_role("link", name="/mindxtrain/generations/clicked/rows").first.click()
        (rows := opened.value).set_viewport_size({"width": 375, "height": 800})
        for link in ("Rows", "Answers"):
            rows.get_by_role("link", name=link).click()
            expect(rows.get_by_role("heading", name=f"{link} of clicked")).to_be_visible()
            expect(rows.locator("dd").first).to_have_css("white-space", "pre-wrap")
            expect(rows.locator("html")).to_have_js_property("scrollWidth", 375)
        page.goto(f"{address}/assets/checkpoint?view=partitions&partition=clicked")
        expect(page.get_by_alt_text("training loss")).to_have_js_property("naturalWidth", 610)
        page.goto(f"{address}/assets/checkpoint?view=lineage&lineageScope=upstream&lineageDepth=2")
        expect(page.get_by_text("dream_corpus").first).to_be_visible()
        page.goto(f"{address}/assets/corpus_rows?view=checks")
        expect(page.get_by_text("no_prompt_is_on_both_sides").first).to_be_visible()
        page.goto(f"{address}/assets/gate?view=checks")
        expect(page.get_by_text("verdict_is_better").first).to_be_visible()


def test_the_sensor_gives_its_reason_and_jobs_roll_back_promote_and_publish(page, fleet):
    def champion_becomes(name):
        deadline = time.monotonic() + 360
        while fleet("status", "--json").json["champion"] != name:
            assert time.monotonic() < deadline
            time.sleep(1)

    command = [
        *PROGRAM,
        "ui",
        "--extras",
        "--watch",
        fleet.dreams,
        "--recipe",
        fleet.recipe,
        "--set",
        "watch.min_new_rows=999",
    ]
    with serving(command, fleet.environment, signal.SIGTERM) as address:
        page.goto(f"{address}/locations/mindxtrain/jobs/rollback/playground")
        launch(page, "Launch Run")
        champion_becomes("one")
        page.goto(f"{address}/locations/mindxtrain/sensors/dreams")
        page.get_by_role("row").filter(has_text="View logs").first.get_by_text("0 runs requested").last.click()
        expect(page.get_by_text("new distinct rows since").first).to_be_visible()
        choose_generation(page, f"{address}/locations/mindxtrain/jobs/promote", "two")
        launch(page, "Launch 1 run")
        champion_becomes("two")

        page.goto(f"{address}/assets/checkpoint?view=partitions&partition=two")
        expect(page.get_by_text(RunFolder(fleet.home, "two").require("checkpoint").digest).first).to_be_visible()

        page.goto(f"{address}/locations/mindxtrain/jobs/publish/playground")
        expect(page.get_by_text("run_publish").first).to_be_visible()
        page.locator(".cm-s-config-editor").click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text("ops: {run_publish: {config: {force: true}}}")
        page.wait_for_timeout(3000)
        page.get_by_role("button", name="Launch Run").click()
        expect(page.get_by_text("Success", exact=True).first).to_be_visible(timeout=240_000)
        assert list(Ledger(fleet.home).entries())[-1].kind == "publish"
        page.goto(f"{address}/assets/gate?view=checks")
        expect(page.get_by_text("review_approves").first).to_be_visible()


@contextlib.contextmanager
def documented_proxy(folder, address):
    """nginx with the settings of docs/api.md, on a free port."""
    port, block = free_port(), (REPOSITORY / "docs" / "api.md").read_text().split("```nginx")[1].split("```")[0]
    block = block.replace("443", f"127.0.0.1:{port}").replace("http://127.0.0.1:7862", address)
    block = re.sub("/etc/(ssl|nginx)", str(folder), block)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} {block} }}"
    )
    (folder / "mindxtrain.htpasswd").write_text("ann:{PLAIN}sesame\n")
    certify = "req -x509 -newkey rsa:2048 -nodes -keyout mindxtrain.key -out mindxtrain.crt -subj /CN=ui.example"
    subprocess.run(["openssl", *certify.split()], cwd=folder, check=True, capture_output=True)
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as nginx:
        try:
            while not (folder / "pid").exists():
                assert nginx.poll() is None
                time.sleep(0.1)
            yield port
        finally:
            nginx.terminate()


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_another_site_cannot_reach_the_ui_and_the_documented_proxy_can(tmp_path):
    def opens(url, origin, **more):
        with contextlib.suppress(InvalidStatus), connect(url, origin=origin, subprotocols=["graphql-ws"], **more):
            return True
        return False

    asked, evil = {"query": "{version}"}, "http://a.example"
    with (
        serving([*PROGRAM, "ui"], Program(tmp_path / "home").environment, signal.SIGTERM) as address,
        httpx2.Client(trust_env=False, verify=False, timeout=60) as web,
    ):
        tried = ({"Origin": address}, {"Origin": evil}, {"Host": "a.example"})
        assert [web.post(f"{address}/graphql", json=asked, headers=each).status_code for each in tried] == [
            200,
            403,
            403,
        ]
        assert "No generation yet" in web.get(f"{address}/mindxtrain/").text
        assert web.get(f"{address}/mindxtrain/", headers={"Origin": evil}).status_code == 403
        assert web.get(f"{address}/graphql", params=asked).status_code == 403
        assert [opens(f"ws{address[4:]}/graphql", each, proxy=None) for each in (address, evil)] == [True, False]
        if not shutil.which("nginx"):
            pytest.skip("nginx is not on PATH")
        with documented_proxy(tmp_path, address) as port:
            own, web.auth = f"https://ui.example:{port}", ("ann", "sesame")
            for origin, code in ((own, 200), (evil, 403)):
                headers = {"Host": f"ui.example:{port}", "Origin": origin}
                assert web.post(f"https://127.0.0.1:{port}/graphql", json=asked, headers=headers).status_code == code
                line = {"sock": socket.create_connection(("127.0.0.1", port)), "ssl": ssl._create_unverified_context()}
                assert opens(f"wss://ann:sesame@ui.example:{port}/graphql", origin, **line) == (code == 200)


def test_an_auditor_with_only_a_browser(page, fleet, tmp_path):
    def download(link):
        with page.expect_download() as started:
            link.click()
        return started.value.path()

    def heading(name):
        expect(page.get_by_role("heading", name=name).first).to_be_visible()

    with serving([*PROGRAM, "ui"], fleet.environment, signal.SIGTERM) as address:
        page.goto(f"{address}/assets/manifest?view=partitions&partition=two")
        page.goto(address + page.get_by_role("link", name="/two/overview").first.get_attribute("href"))
        manifest = page.get_by_role("row").filter(has_text="The manifest").get_by_role("link", name="Download")
        assert download(manifest).read_bytes() == (fleet.run_folder("two") / "manifest.json").read_bytes()
        page.get_by_role("link", name="Verify it again").click()
        expect(page.get_by_text("Verified:")).to_be_visible()
        page.get_by_role("link", name="Sources").click()
        page.get_by_role("link", name="20260102_020000_training.jsonl").first.click()
        expect(page.get_by_role("row")).to_have_count(17)
        page.get_by_role("link", name="Report").click()
        heading("Audit of two")

        page.goto(f"{address}/mindxtrain/")
        page.get_by_role("button", name="Compare").click()
        heading("one and two")
        page.go_back()
        page.get_by_label("Text in any row").fill(fleet.first_trained_by("two")[0]["messages"][0]["content"])
        page.keyboard.press("Enter")
        page.get_by_role("row").nth(1).get_by_role("link").click()
        proof = download(page.get_by_role("row").filter(has_text="two").get_by_role("link", name="Download"))
        assert fleet("audit", "verify-proof", proof, "--json").json["included"]
        page.get_by_role("button", name="Forget this row").click()
        page.get_by_role("button", name="Forget for good").click()
        expect(page.get_by_text("The champion of tests is one.")).to_be_visible()
        certificate = download(page.get_by_role("link", name="Download the erasure certificate"))
        assert fleet("audit", "verify-proof", certificate, "--json").json["purged"]

        page.goto("about:blank")
        with open_instance(fleet.home) as instance:
            deadline = time.monotonic() + 300
            while not any(run.job_name == "refresh" and run.is_success for run in instance.get_runs()):
                assert time.monotonic() < deadline
                time.sleep(1)
        page.goto(f"{address}/assets/gate?view=checks&checkDetail=no_forgotten_row")
        expect(page.get_by_text("it learned the forgotten row").first).to_be_visible()
        page.goto(f"{address}/assets/champion")
        expect(page.get_by_role("link", name="/generations/one/overview").first).to_be_visible()


def test_the_console_by_keyboard_on_a_phone_and_mcp_beside_it(page, fleet):
    lists = {"claims": ["<img src=x>"], "questions": [], "contradictions": []}
    with service(lambda request: completion(request, json.dumps(lists))) as backend:
        own = {"MINDXTRAIN_API_KEY": "sesame", "MINDXTRAIN_BACKEND": "vllm", "MINDXTRAIN_VLLM_BASE_URL": backend.url}
        with serving([*PROGRAM, "ui", "--mcp"], fleet.environment | own, signal.SIGTERM) as address:
            assert httpx2.post(f"{address}/mcp", json={}, trust_env=False).status_code == 401
            assert call(over_http(f"{address}/mcp", "sesame"), "status")["champion"] == "two"

            fetched = []
            page.on("request", lambda request: fetched.append(request.url))
            page.set_viewport_size({"width": 375, "height": 800})
            page.goto(f"{address}/mindxtrain/console")
            *_, question, answer = fleet.first_trained_by("two")[0]["messages"]
            page.get_by_text("System prompt, examples and sampling").press("Enter")
            page.get_by_label("Most tokens").fill("24")
            page.get_by_label("Your message").fill(question["content"])
            page.keyboard.press("Enter")
            champion, base = (page.get_by_role("article", name=name) for name in ("two (champion)", "the base model"))
            for side in (champion, base):
                expect(side.locator(".figures")).to_have_text(
                    re.compile(r"\d+ tokens in, \d+ out, [\d.]+ a second"), timeout=180_000
                )
            expect(champion.locator(".answer")).to_have_text(answer["content"])
            expect(page.locator("html")).to_have_js_property("scrollWidth", 375)

            champion.get_by_role("button", name="Examine its claims").press("Enter")
            expect(champion.get_by_role("listitem").first).to_have_text("<img src=x>")
            base.get_by_text("Correct it").press("Enter")
            base.get_by_label("The right answer").fill("Better.")
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            expect(base.get_by_text("Kept.")).to_be_visible()
            assert fleet("dataset", "check", fleet.home / "captured", "--json").json["kinds"] == {"pair": 1}
            with page.expect_download() as started:
                page.get_by_role("button", name="Save as a Modelfile").press("Enter")
            assert "PARAMETER num_predict 24" in started.value.path().read_text()
            with page.expect_popup() as opened:
                champion.get_by_role("button", name="Rows behind it").press("Enter")
            expect(opened.value.get_by_role("heading", name="Rows behind an answer of two")).to_be_visible()
            assert all(url.removeprefix("blob:").startswith(address) for url in fetched)
