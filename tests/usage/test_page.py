"""The HTML report in a real browser."""

import base64
import io
import json
import os
import shutil
import unicodedata
from collections import Counter
from datetime import timedelta

import httpx
import pypdf
import pytest

from qosgate.output.page import report_html
from qosgate.usage.report import ReportOptions
from qosgate.usage.sample import sample_report
from qosgate.usage.sizing import Sizing
from testbed.processes import Process, eventually, free_port
from tests.builders import container, owned_by, pod

SETTINGS = ReportOptions(Sizing(0.2, 0.2, timedelta(days=1)))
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

    def run(self, script):
        return self.send("/execute/sync", script=f"return {script}", args=[])

    def devtools(self, command, **parameters):
        return self.send("/goog/cdp/execute", cmd=command, params=parameters)

    def resize(self, width):
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)

    def workloads(self):
        return [each.partition(":")[0] for each in self.texts(".team tbody:not([hidden]) th")]


@pytest.fixture
def show(qosgate, tmp_path):
    def show(*arguments, **sample):
        text = qosgate(*arguments, "-ohtml").stdout if arguments else report_html(sample_report(SETTINGS, **sample))
        (tmp_path / "report.html").write_text(text)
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


def test_the_page_sorts_filters_and_asks_the_network_for_nothing(show, measured):
    page = show(*measured)
    page.resize(1440)
    assert page.workloads()[:2] == ["shop/api", "shop/db"]
    page.act("//button[.='Mean CPU']", "click")
    assert (page.workloads()[0], page.workloads()[-2:]) == ("shop/search", ["shop/mailer", "shop/thumbnails"])
    page.act("//button[.='Mean CPU']", "click")
    assert (page.workloads()[0], page.workloads()[-2:]) == ("shop/cart", ["shop/mailer", "shop/thumbnails"])
    page.act("//input", "value", text="API can go")
    assert page.workloads() == ["shop/api"]

    events = [json.loads(each["message"])["message"] for each in page.send("/se/log", type="performance")]
    urls = [each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"]
    assert [url.rpartition("/")[2] for url in urls if not url.startswith(("data:", "chrome"))] == ["report.html"]
    assert page.send("/se/log", type="browser") == []


def test_names_stay_text_and_the_page_works_without_prometheus(show, cluster, own_plane):
    own_plane.create(pod(container(), metadata=owned_by("example.com/v1", "Thing", HOSTILE)))
    page = show(*cluster)
    assert f"shop/{HOSTILE}" in page.workloads()
    assert (page.texts("title"), len(page.texts("script"))) == (["CPU limits and throttling in test"], 1)
    assert page.texts("figure h3") == ["Requested and limited", "QoS classes"]


def test_an_incomplete_report_and_an_empty_namespace_say_so(show, measured, cluster):
    assert show(*measured, "--prometheus-selector=cluster=nowhere").texts("[role=alert] b") == [
        "This report is incomplete."
    ]
    assert show("report", *cluster[2:], "-ndefault").texts("h2") == ["There are no workloads"]


def test_after_a_rollout_the_first_screen_has_the_result_and_what_got_worse(show):
    page = show("report", "--sample")
    page.resize(1440)
    assert "history is generated" in page.texts("aside")[0]
    assert page.texts(".headlines em") == ["better", "better", "better", "worse"]
    assert page.texts(".worse-list b") == ["search/indexer: app"]
    assert page.run("document.querySelector('.worse-list').getBoundingClientRect().bottom") < 900
    headings = page.texts("#team-1 thead button")
    assert len(set(headings)) == len(headings) == 11


def test_before_one_it_leads_with_who_suffers_and_what_the_plan_frees(show):
    page = show(is_rolled_out=False)
    assert (page.texts("figure h3")[0], page.texts(".headlines b")[1:]) == (
        "Who suffers most",
        ["119 of 154", "17 more"],
    )
    widths = page.run("[...document.querySelector('.bars').querySelectorAll('.bar')].map(each => each.offsetWidth)")
    assert widths == sorted(widths, reverse=True) != []


@pytest.mark.parametrize("width", [390, 1220, 1440])
def test_nothing_is_cut_off_and_a_warning_is_right_under_its_row(show, width):
    page = show()
    page.resize(width)
    assert page.run("document.documentElement.scrollWidth") <= width
    cut_off = "[...document.querySelectorAll('td, th')].filter(each => each.scrollWidth > each.clientWidth + 1)"
    assert page.run(f"{cut_off}.map(each => each.textContent)") == []
    gap = "each.getBoundingClientRect().top - each.previousElementSibling.getBoundingClientRect().bottom"
    assert set(page.run(f"[...document.querySelectorAll('.notes')].map(each => Math.round({gap}))")) == {0}


def test_headings_stay_in_view_and_bars_show_in_every_theme(show):
    def colours(**features):
        page.devtools(
            "Emulation.setEmulatedMedia",
            features=[{"name": key.replace("_", "-"), "value": value} for key, value in features.items()],
        )
        return page.run(
            "['body', '.bars .bar'].map(each => getComputedStyle(document.querySelector(each)).backgroundColor)"
        )

    page = show()
    page.resize(1440)
    page.run("document.querySelector('#team-1 tbody:nth-of-type(5)').scrollIntoView()")
    assert round(page.run("document.querySelector('#team-1 th').getBoundingClientRect().top")) == 0
    assert colours(prefers_color_scheme="dark") != colours(prefers_color_scheme="light")
    background, bar = (each.partition("(")[2].split(",")[0] for each in colours(forced_colors="active"))
    assert background != bar


def test_a_filter_says_when_nothing_matches_and_holds_after_back_among_2000_containers(show):
    page = show(teams=200)
    assert len(page.workloads()) == 2000
    page.act("//input", "value", text="search-9/db")
    page.send("/url", url="about:blank")
    page.send("/back")
    eventually(lambda: page.run("document.getElementById('filter').value") and page.workloads() == ["search-9/db"])
    page.act("//input", "value", text="!")
    assert (page.workloads(), page.texts("#matches")) == ([], ["No container matches the filter."])


def test_a_portrait_pdf_holds_every_warning_and_has_headings_on_every_page(show):
    page = show(is_rolled_out=False)
    sheets = pypdf.PdfReader(io.BytesIO(base64.b64decode(page.send("/print", orientation="portrait")))).pages
    texts = ["".join(unicodedata.normalize("NFKC", each.extract_text()).split()) for each in sheets]
    notes = Counter("".join(each.split()) for each in page.texts(".notes p"))
    assert {note: "".join(texts).count(note) for note in notes} == notes != {}
    assert [text for text in texts if "StatefulSet" in text and "Containerin" not in text] == []


@pytest.mark.parametrize("width", [390, 1000, 1440])
def test_at_every_width_it_sorts_and_the_filters_results_are_in_view(show, width):
    page = show(teams=200, is_rolled_out=False)
    page.resize(width)
    page.act("//section[@id='team-1']//button[.='CPU request']", "click")
    requests = page.run(
        "[...document.querySelectorAll('#team-1 [data-label=\"CPU request\"]')].map(each => +each.dataset.value)"
    )
    assert requests == sorted(requests, reverse=True) != sorted(requests)
    for word, cell in (("severe", "td.severe"), ("kept", ".notes")):
        page.run("document.getElementById('filter').value = ''")
        page.act("//input", "value", text=word)
        shown = "[...document.querySelectorAll('.team tbody:not([hidden])')]"
        assert (
            0
            < page.run(f"{shown}.length")
            == page.run(f"{shown}.filter(each => each.querySelector('{cell}')).length")
            < 2000
        )
        assert 0 < page.run(f"{shown}[0].getBoundingClientRect().top") < 900


def test_autoscalers_follow_the_filter(show, measured):
    page = show(*measured)
    page.act("//input", "value", text="cart")
    assert page.texts(".filtered:not(.team) tbody:not([hidden]) th") == ["shop/cart"]
