"""From a kubelet's page to what a container did between two readings."""

import asyncio
import time

import pytest

from qosgate.client.pacing import Pacer
from qosgate.usage.sources.cadvisor import Counters, read_counters
from qosgate.usage.sources.kubelets import run_between

KEY = "shop", "api-0", "app"


def line(metric, value, at="", container="app", name="new", namespace="shop"):
    labels = (
        f'container="{container}",id="/pods/{name}",image="a\\"b}}",name="{name}",namespace="{namespace}",pod="api-0"'
    )
    return f"container_{metric}{{{labels}}} {value} {at}".rstrip() + "\n"


def read(text, chunk=1 << 16):
    async def chunks():
        for start in range(0, len(text), chunk):
            yield text[start : start + chunk].encode()

    return asyncio.run(read_counters(chunks(), ["shop"], 777))


@pytest.mark.parametrize("chunk", [1, 7, 100, 1 << 16])
def test_a_page_gives_the_same_counters_wherever_it_is_cut(chunk):
    page = [
        line("cpu_cfs_periods_total", "1.2e+03", 50_000),
        "# HELP container_cpu_usage_seconds_total Cumulative cpu time.\n",
        *(line("cpu_usage_seconds_total", 99, 50_000, container=each) for each in ("", "POD")),
        line("cpu_usage_seconds_total", 99, 50_000, namespace="other"),
        line("cpu_usage_seconds_total", 3.5, 50_000),
        line("cpu_user_seconds_total", 2, 50_000),
        line("start_time_seconds", 20),
        line("cpu_cfs_throttled_periods_total", 300, 50_000).rstrip(),
    ]
    assert read("".join(page), chunk) == {KEY: Counters("new", 50, 20, 3.5, 1200, 300)}


@pytest.mark.parametrize("order", [1, -1])
def test_a_container_that_has_ended_does_not_hide_the_one_that_took_its_place(order):
    lines = [line("start_time_seconds", 10, name="old"), line("start_time_seconds", 20)][::order]
    assert read("".join(lines))[KEY].cgroup == "new"


def test_a_sample_with_no_time_has_the_time_of_the_reading():
    assert read(line("cpu_usage_seconds_total", 3))[KEY].time == 777


def test_an_endless_line_is_refused():
    with pytest.raises(ValueError, match="too long"):
        read("x" * (2 << 20))


FIRST = Counters("a", time=100, started=0, cpu_seconds=50, periods=1000, throttled_periods=100)


@pytest.mark.parametrize(
    ("earlier", "later", "periods", "throttled", "cores"),
    [
        pytest.param(FIRST, Counters("a", 120, 0, 54, 1200, 180), 200, 80, 0.2, id="by the samples' own times"),
        pytest.param(FIRST, Counters("a", 120, 0, 50, 1000, 100), 0, 0, 0, id="idle"),
        pytest.param(FIRST, FIRST, None, None, None, id="not refreshed"),
        pytest.param(
            FIRST, Counters("b", 120, 110, 60, 2000, 900), 2000, 900, 6, id="restarted, and soon past the old"
        ),
        pytest.param(FIRST, Counters("a", 120, 0, 2, 40, 10), 40, 10, None, id="reset at an unknown time"),
        pytest.param(None, Counters("a", 120, 110, 2, 40, 10), 40, 10, 0.2, id="new"),
        pytest.param(Counters("a", 100, 0, 50), Counters("a", 120, 0, 70), None, None, 1, id="no limit"),
        pytest.param(Counters("a", 100, 0, 50), Counters("a", 120, 0, 54, 90, 9), 90, 9, 0.2, id="given a limit"),
    ],
)
def test_what_happened_between_two_readings(earlier, later, periods, throttled, cores):
    run = run_between(earlier, later)
    assert (run.periods, run.throttled_periods, run.cpu_now) == (periods, throttled, cores)
    assert (run.periods_now, run.throttled_periods_now) == (later.periods, later.throttled_periods)


def test_requests_start_no_faster_and_run_no_more_at_once_than_the_pacer_allows():
    pacer, running, counts, starts = Pacer(500, 3), set(), [], []

    async def request(number):
        async with pacer:
            running.add(number)
            counts.append(len(running))
            starts.append(time.monotonic())
            await asyncio.sleep(0.02 if number < 6 else 0)
            running.remove(number)

    async def all_at_once():
        await asyncio.gather(*map(request, range(40)))

    asyncio.run(all_at_once())
    assert max(counts) <= 3
    assert starts[-1] - starts[9] >= 0.5 * 30 / 500
