"""The HTML report in a real browser."""

import json
import os
import shutil

import httpx
import pytest

from testbed.processes import Process, free_port
from tests.builders import container, owned_by, pod

HOSTILE = "</td><script>document.title='x'</script><img src=x>"
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"] + ["--no-sandbox"] * (os.geteuid() == 0)

pytestmark = pytest.mark.skipif(
    not shutil.which("chromedriver") and not os.environ.get("CI"),
    reason="NOT TESTED in a real browser: no chromedriver",
)


class Browser:
    def __init__(self, http):
        self.http = http
        options = {"goog:chromeOptions": {"args": FLAGS}, "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"}}
        self.session = (
            "/session/"
            + http.post("/session", json={"capabilities": {"alwaysMatch": options}}).json()["value"]["sessionId"]
        )

    def send(self, path, **body):
        return self.http.post(self.session + path, json=body).raise_for_status().json()["value"]

    def act(self, xpath, action, **body):
        [element] = self.send("/element", using="xpath", value=xpath).values()
        self.send(f"/element/{element}/{action}", **body)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.firstChild.textContent.trim())"
        return self.send("/execute/sync", script=script, args=[selector])

    def workloads(self):
        return self.texts("#containers tbody tr:not([hidden]) td:first-child")


@pytest.fixture
def show(qosgate, tmp_path):
    def show(*arguments):
        (tmp_path / "report.html").write_text(qosgate(*arguments, "-ohtml").stdout)
        browser.send("/url", url=(tmp_path / "report.html").as_uri())
        return browser

    port = free_port()
    with (
        Process(["chromedriver", f"--port={port}"], tmp_path / "driver.log") as driver,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        driver.wait_until(lambda: http.get("/status").is_success)
        browser = Browser(http)
        try:
            yield show
        finally:
            http.delete(browser.session)


def test_it_sorts_filters_and_asks_the_network_for_nothing(show, measured):
    page = show(*measured)
    assert page.texts("figure h2") == ["Worst offenders", "Throttling", "Requested against used", "QoS classes"]
    assert page.workloads()[:2] == ["shop/search", "shop/api"]
    page.act("//button[.='Mean CPU']", "click")
    assert (page.workloads()[0], page.workloads()[-2:]) == ("shop/search", ["shop/mailer", "shop/thumbnails"])
    page.act("//button[.='Mean CPU']", "click")
    assert (page.workloads()[0], page.workloads()[-2:]) == ("shop/cart", ["shop/mailer", "shop/thumbnails"])
    page.act("//input", "value", text="API would")
    assert page.workloads() == ["shop/api"]

    events = [json.loads(each["message"])["message"] for each in page.send("/se/log", type="performance")]
    urls = [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]
    assert [url.rpartition("/")[2] for url in urls if not url.startswith(("data:", "chrome"))] == ["report.html"]
    assert page.send("/se/log", type="browser") == []


def test_names_stay_text_and_the_page_works_without_prometheus(show, cluster, own_plane):
    own_plane.create(pod(container(), metadata=owned_by("example.com/v1", "Thing", HOSTILE)))
    page = show(*cluster)
    assert f"shop/{HOSTILE}" in page.workloads()
    assert (page.texts("title"), len(page.texts("script"))) == (["CPU limits and throttling"], 1)
    assert page.texts("figure h2") == ["Requested and limited", "QoS classes"]
