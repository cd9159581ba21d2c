"""`qosgate report` against a real Prometheus and a real API server."""

import itertools
import json
import os
import time
from urllib.parse import parse_qs

import httpx
import pytest
from pytest import approx  # noqa: PT013

from testbed.control_plane import write_certificates
from tests.builders import container, first, resources, utilization, workload
from tests.mock_server import mock_server
from tests.usage import shop

GUARANTEED = "The pod is Guaranteed. Another request would end that or move its limit too, so there is no suggestion."


def usage(run):
    return {each["name"]: each["usage"][0] for each in json.loads(run.stdout)["workloads"]}


def test_throttling_and_requests(qosgate, measured):
    run = qosgate(*measured, "-ojson")
    found = usage(run)
    assert (run.returncode, json.loads(run.stdout)["unread"]) == (1, [])
    ratios = {"api": 0.3, "search": 0.62, "cart": 0.04, "db": 0.003}
    assert {name: each["throttleRatio"] for name, each in found.items()} == approx(
        dict.fromkeys(found) | ratios, abs=0.0005
    )
    assert [found[name]["severity"] for name in ("api", "cart", "db", "web")] == ["severe", "moderate", "low", None]
    assert [found[name]["cpuMean"] for name in ("api", "cart", "mailer")] == approx([0.15, 0.05, None], abs=0.0005)
    assert [found[name]["limitFate"] for name in ("api", "db", "web")] == [
        "would be removed",
        "kept: guaranteed",
        "no limit",
    ]
    assert found["db"]["whyKept"][0].endswith("exclusive cores. For more CPU, raise its request and limit together.")
    assert "garbage collector that lacks CPU" in found["api"]["warnings"][0]
    assert "far below its usage" in found["web"]["warnings"][0]

    assert {
        name: (each["recommendedCpu"], each["recommendedMemory"], each["advice"]) for name, each in found.items()
    } == {
        "api": (None, None, "The limit holds its usage down. Remove or raise the limit, then measure again."),
        "cart": (None, None, "The limit holds its usage down. Remove or raise the limit, then measure again."),
        "api-worker": (1.2, 1200 * shop.MIB, None),
        "web": (0.602, 480 * shop.MIB, None),
        "search": (0.9, 480 * shop.MIB, None),
        "db": (None, None, GUARANTEED),
        "mailer": (None, None, "There is not enough data."),
        "thumbnails": (None, None, "There is not enough data."),
    }


def test_headroom_and_the_history_needed_can_be_set(qosgate, measured):
    assert usage(qosgate(*measured, "-ojson", "--cpu-headroom=100"))["api-worker"]["recommendedCpu"] == 2
    assert (
        usage(qosgate(*measured, "-ojson", "--min-history=3d"))["api-worker"]["advice"] == "There is not enough data."
    )


def test_autoscalers_and_capacity(qosgate, measured):
    result = json.loads(qosgate(*measured, "-ojson", "--core-price=20").stdout)
    cart, thumbnails, web = result["autoscalers"]
    assert (web["replicas"], web["calledFor"], web["firstStep"], web["calledForAfter"]) == (1, 5, 4, 2)
    assert web["metrics"] == [{"name": "cpu", "target": "60%", "targetAfter": "20%"}]
    assert "can never scale up" in cart["warnings"][0]
    assert "because a container has no request" in thumbnails["warnings"][0]
    totals = result["capacity"]
    expected = {
        "cpuAllocatable": 16,
        "cpuRequested": 12.65,
        "cpuLimited": 3.61,
        "cpuRequestedUnmeasured": 0.1,
        "coresFreed": 7.498,
    }
    assert {key: totals[key] for key in expected} == approx(expected)
    assert (totals["pools"][0]["nodesFreed"], totals["monthlySavingAtMost"]) == (2, approx(149.96))


def test_compare_to_gives_the_figures_before_and_after(qosgate, measured):
    search = usage(qosgate(*measured, "-ojson", f"--compare-to={shop.iso(shop.MIDDLE + 60)}"))["search"]
    assert (search["before"]["throttleRatio"], search["throttleRatio"], search["cpuP95"]) == approx((0.62, None, 0.75))


def test_the_text_leads_with_the_summary_weighs_by_cpu_and_never_shows_no_data_as_zero(qosgate, measured):
    def rows(text):
        return [line.split()[1:] for line in text.split("\n\n")[2].splitlines()[1:] if "!" not in line]

    text = qosgate(*measured).stdout
    assert text.startswith("CPU limits and throttling in test\n")
    summary = text.split("\n\n")[1]
    assert summary.startswith(
        "1 container is severely throttled by a CPU limit, and the plan would relieve 1 (no data on 1"
    )
    assert (
        "\n1 -> 1 containers are severely throttled (no data on 1 container).\n5 -> 4 CPU limits: better.\n" in summary
    )
    assert "Worse: shop/api: app. Throttling rose from 10.0% to 50.0%." in text
    assert [row[0] for row in rows(text)[:3]] == ["shop/api", "shop/db", "shop/cart"]
    assert ["shop/mailer", "app", "-", "no", "data"] in [row[:5] for row in rows(text)]
    assert ("5 (by way of 4)" in text, "frees nothing" in text, "a month" in text) == (True, True, False)
    brief = qosgate(*measured, "--top=2", "--core-price=20", "--currency=EUR").stdout
    assert len(rows(brief)) == 2
    assert "at most 150 EUR a month at 20 EUR a core. That leaves out 5 containers" in brief
    assert "today's requests fill 4 of the 4, and the suggested ones would fill 2" in brief


def test_a_report_without_prometheus_has_no_usage_and_still_judges(qosgate, cluster):
    run = qosgate(*cluster, "-ojson")
    assert (run.returncode, usage(run)["api"]["throttleRatio"], usage(run)["api"]["limitFate"]) == (
        1,
        None,
        "would be removed",
    )
    assert "can never scale up" in qosgate(*cluster).stdout


def relay(prometheus, call):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    url = prometheus.url + call.path
    answer = httpx.request(call.command, url, content=call.body, headers=headers, trust_env=False)
    return answer.status_code, {}, answer.content


def test_a_store_is_reached_with_a_token_headers_and_a_ca(qosgate, measured, prometheus, tmp_path):
    def gateway(call):
        is_ours = (call.headers["Authorization"], call.headers["X-Scope-OrgID"]) == ("Bearer s3cret", "shop")
        return relay(prometheus, call) if is_ours else (401, {}, b"no")

    write_certificates(tmp_path)
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    with mock_server(gateway, tmp_path) as url:
        options = [*measured, f"--prometheus={url}", "--prometheus-header=X-Scope-OrgID: shop", "-ojson"]
        assert "certificate verify failed" in qosgate(*options).stderr
        options.append("--prometheus-ca=ca.crt")
        assert "answered 401" in qosgate(*options).stderr
        from_file = qosgate(*options, "--prometheus-token-file=token")
        from_environment = qosgate(*options, env=os.environ | {"QOSGATE_PROMETHEUS_TOKEN": "s3cret"})
    assert usage(from_file)["api"]["severity"] == usage(from_environment)["api"]["severity"] == "severe"
    assert "s3cret" not in from_file.stdout + from_file.stderr


@pytest.mark.parametrize(
    ("fault", "reported"),
    [("partial", "partial: a store is down"), ("refused", "rejected with 503"), ("slow", "no answer within")],
)
def test_a_failed_query_is_reported_and_never_becomes_a_zero(qosgate, measured, prometheus, fault, reported):
    def faulty(call):
        status, headers, body = relay(prometheus, call)
        if b"throttled" not in call.body:
            return status, headers, body
        if fault == "slow":
            time.sleep(4)
        partial = {"status": "success", "data": {"result": []}, "warnings": ["a store is down"]}
        return (
            (503, {}, f"overloaded; {call.headers}".encode())
            if fault == "refused"
            else (200, {}, json.dumps(partial).encode())
        )

    with mock_server(faulty) as url:
        run = qosgate(
            *measured, f"--prometheus={url}", "--prometheus-timeout=3", "--prometheus-header=Key: s3cret", "-ojson"
        )
    assert "s3cret" not in run.stdout + run.stderr
    assert (run.returncode, reported in json.loads(run.stdout)["unread"][0]["message"]) == (2, True)
    assert {(each["throttleRatio"], each["recommendedCpu"]) for each in usage(run).values()} == {(None, None)}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--prometheus-selector=cluster=nowhere", "no cAdvisor series"),
        ('--prometheus-selector=a="b"} or up{a="b"', "not a list of label matchers"),
        ("--window=7 days", "not a duration"),
        ("--compare-to=2026-03-01 14:00", "no time zone"),
        ("--prometheus=prometheus:9090", "takes a URL"),
        ("--prometheus=http://:secret@localhost", "not in the URL"),
        ("--prometheus=http://me:secret/x@localhost", "not in the URL"),
        ("--prometheus=http://me:secret", "takes a URL"),
        ("--until=0001-01-02", "out of range"),
        ("--prometheus-header=no colon", "Name: value"),
    ],
)
def test_a_mistake_is_named(qosgate, measured, option, message):
    run = qosgate(*measured, option)
    assert (run.returncode, message in run.stderr, "secret" in run.stderr) == (2, True, False), run.stderr


@pytest.mark.parametrize("option", ["--window=1d", "--namespace=shop", "--policy=mine.yaml", "--prometheus=http://a"])
def test_the_sample_refuses_an_option_that_it_would_ignore(qosgate, option):
    run = qosgate("report", "--sample", option)
    assert (run.returncode, run.stdout, f"Leave out {option.partition('=')[0]}." in run.stderr) == (2, "", True)


def test_failed_queries_for_the_earlier_window_are_not_blamed_on_compare_to(qosgate, measured, prometheus):
    def without_its_archive(call):
        asked = parse_qs(call.body.decode())
        is_early = any(float(each) <= split + 1 for key in ("time", "end") for each in asked.get(key, ()))
        return (503, {}, b"the archive is down") if is_early else relay(prometheus, call)

    split = shop.END - 6 * 3600
    with mock_server(without_its_archive) as url:
        run = qosgate(*measured, f"--prometheus={url}", f"--compare-to={shop.iso(split)}", "-ojson")
    assert usage(run)["api"]["throttleRatio"] > 0
    assert (run.returncode, "rejected with 503" in run.stderr, "--compare-to" in run.stderr) == (2, True, False)


def test_a_store_that_lists_no_label_values_and_answers_429_at_times_gives_the_answer(qosgate, measured, prometheus):
    def managed(call):
        if "/label/" in call.path:
            return 400, {}, b'{"status": "error", "error": "only __name__ is supported"}'
        return (429, {"Retry-After": 0}, b"slow down") if next(calls) % 3 == 0 else relay(prometheus, call)

    calls = itertools.count()
    with mock_server(managed) as url:
        assert usage(qosgate(*measured, f"--prometheus={url}", "-ojson")) == usage(qosgate(*measured, "-ojson"))


def test_two_clusters_in_one_store_are_not_merged(qosgate, measured):
    run = qosgate(*[each for each in measured if "selector" not in str(each)], "-ojson")
    assert (run.returncode, {each["throttleRatio"] for each in usage(run).values()}) == (2, {None})
    assert "Pass --prometheus-selector 'cluster=\"prod\"'" in run.stderr


def test_a_missing_path_prefix_is_named(qosgate, measured, prometheus):
    assert "Check the URL" in qosgate(*measured, f"--prometheus={prometheus.url.removesuffix('/prom')}").stderr


def test_a_reports_sizes_reach_the_files(qosgate, measured, tmp_path):
    (tmp_path / "report").write_text(qosgate(*measured, "-ojson").stdout)
    manifests = [workload("Deployment", container(cpu="200m", memory="512Mi/1Gi"), name="web"), shop.OBJECTS[-3]]
    run = qosgate("fix", "-", "--sizes=report", stdin=json.dumps({"kind": "List", "items": manifests}))
    web, scaler = json.loads(run.stdout)["items"]
    assert first(web["spec"]["template"])["resources"] == resources("602m", "480Mi/1Gi")
    assert scaler["spec"]["metrics"] == [utilization("cpu", 20)]
