"""A rollout's steps, case by case, in an imagined namespace."""

from dataclasses import replace

import pytest

from qosgate.rollout.neighbours import Neighbour, Neighbourhood, alarms_between
from qosgate.rollout.observed import Alarm
from qosgate.rollout.progress import Progress, state_of
from qosgate.rollout.state import BeginRestart, DeletePod, ResizePod, Save, State
from qosgate.rollout.steps import next_step
from tests.rollout.world import START, UNDO, Workload, World

API, WEB, DB = Workload("Deployment/api"), Workload("Deployment/web"), Workload("StatefulSet/db", down=1)
ONE_BY_ONE = START._replace(pace=START.pace._replace(at_once=1))
IN_PLACE = START._replace(restarts=())


def done(world, kind):
    return [(time, each) for time, each in world.timeline if isinstance(each, kind)]


def using(*cores):
    return {("shop", f"pod-{number}", "app"): each for number, each in enumerate(cores)}


def test_start_raises_every_pod_in_place_before_it_restarts_any():
    world = World(
        API, DB, Workload("Job/train", 1, why_left="its pods run to their end"), Workload("StatefulSet/lone", 1, 1)
    )
    assert world.run() is None
    assert max(time for time, _ in done(world, ResizePod)) + 5 <= min(time for time, _ in done(world, BeginRestart))
    assert [world.limits(each) for each in world.workloads] == [{"gone"}, {"gone"}, {"raised"}, {"raised"}]
    assert (world.harm, world.namespace.label, world.namespace.progress) == ([], "enforce", Progress())


def test_with_no_restart_no_pod_is_stopped_and_a_selector_leaves_the_rest():
    world = World(API, WEB)
    assert world.run(IN_PLACE._replace(workloads=[API.name])) is None
    assert (world.limits(API.name), world.limits(WEB.name), world.stopped_pods) == ({"raised"}, {"own"}, 0)


@pytest.mark.parametrize("is_allowed", [False, True])
def test_only_a_downtime_that_was_agreed_to_is_caused(is_allowed):
    world = World(Workload("StatefulSet/lone", 1, 1), Workload("StatefulSet/other", 1, 1))
    assert world.run(START._replace(downtimes=["StatefulSet/lone"] if is_allowed else [])) is None
    assert world.begun == ["StatefulSet/lone"][:is_allowed]


def test_three_stateful_sets_under_one_budget_go_one_after_another():
    sets = [Workload(f"StatefulSet/{name}", 2, 1) for name in "abc"]
    world = World(*sets, budgets=[({each.name for each in sets}, 5)])
    assert (world.run(), len(world.begun), world.harm) == (None, 3, [])


@pytest.mark.parametrize(
    ("budgets", "change", "why"),
    [
        ([({DB.name}, 3)], lambda world: None, "PodDisruptionBudget"),
        ([], lambda world: world.crash(world.pods_of(DB.name)[0]), "not fully available"),
        ([], lambda world: world.edit(DB.name, why_left="it is paused"), "it is paused"),
        ([], lambda world: world.edit(DB.name, replicas=1), "--allow-downtime"),
    ],
)
def test_a_restart_follows_a_fresh_look(budgets, change, why):
    world = World(API, replace(DB, can_be_raised=False), budgets=budgets)
    assert world.run(ONE_BY_ONE, {"api is restarting": lambda: change(world)}) is None
    assert (world.begun, why in world.state.left[DB.name], world.namespace.holds) == ([API.name], True, {})


def test_a_restart_names_the_version_that_was_seen():
    world = World(API)
    for step in world.steps(START):
        if any(isinstance(each, BeginRestart) for each in step.actions):
            world.edit(API.name, why_left="it is paused")
    assert world.begun == []


def test_without_the_budgets_only_a_surge_is_safe():
    world = World(API, DB)
    observe = world.observe
    world.observe = lambda: replace(observe(), budgets=None)
    assert (world.run(), world.begun) == (None, [API.name])


@pytest.mark.parametrize("fault", ["crash", "grave", "unready"])
@pytest.mark.parametrize("fragile", [API, DB])
def test_a_workload_that_fails_is_held_and_recovers_and_the_rollout_stops(fragile, fault):
    world = World(replace(fragile, fault=fault), Workload("StatefulSet/later", down=1))
    assert world.run(ONE_BY_ONE) == f"{fragile.name} failed"
    assert (list(world.namespace.holds), world.begun, world.harm) == ([fragile.name], [fragile.name], [])
    assert (world.limits(fragile.name), all(each.is_ready for each in world.pods)) == ({"own"}, True)
    assert f"{fragile.name} has its limits again, and is healthy." in world.news
    world.news.clear()
    assert (world.run(), world.limits(fragile.name), world.limits("StatefulSet/later")) == (None, {"own"}, {"gone"})


def test_a_put_back_does_not_wait_for_the_rest_of_its_wave():
    world = World(replace(API, fault="grave"), replace(WEB, replicas=20))
    world.run()
    [begun, _], holds = done(world, BeginRestart), [time for time, each in done(world, Save) if each.namespace.holds]
    assert holds[0] - begun[0] <= 1
    assert "Deployment/web is restarted and healthy." in world.news


@pytest.mark.parametrize(
    ("ago", "fault", "is_put_back"), [(365 * 86_400, "crash", True), (60, "grave", True), (60, "crash", False)]
)
def test_only_a_recent_crash_excuses_a_new_one_and_never_a_loop(ago, fault, is_put_back):
    world = World(API)
    world.crash(world.pods[0], is_down=False, ago=ago)
    world.run(at={"1 of 3 new pods": lambda: world.crash(world.pods[-1], fault, is_down=False)})
    assert bool(world.namespace.holds) == is_put_back


@pytest.mark.parametrize("fault", ["unrelated", "unscheduled"])
def test_what_no_limit_can_cause_is_not_blamed_on_one_and_the_restart_is_taken_back(fault):
    world = World(replace(API, fault=fault))
    assert world.run() == "Deployment/api failed"
    world.tick()
    assert (world.namespace.holds, [each.is_ready for each in world.pods]) == ({}, [True] * 3)


def test_a_pod_that_crashes_after_it_was_raised_gets_its_limit_back_in_place():
    world = World(API, WEB)
    assert world.run(at={"raised in place": lambda: world.crash(world.pods[0], "grave", is_down=False)})
    assert (world.limits(API.name), world.limits(WEB.name), world.stopped_pods) == ({"own"}, {"raised"}, 0)


def test_a_deleted_workload_and_a_refused_one_hold_up_no_other():
    world = World(API, WEB, replace(DB, fault="grave"))
    world.refusals[WEB.name] = "its restart is refused"
    world.perform = lambda actions, fails, perform=world.perform: perform(
        [each for each in actions if not (isinstance(each, BeginRestart) and each.workload.name == WEB.name)], fails
    )
    assert world.run(at={"api is restarting": lambda: world.workloads.pop(API.name)}) == "StatefulSet/db failed"
    assert (sorted(world.state.left), all(each.is_ready for each in world.pods)) == ([API.name, WEB.name], True)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda world: setattr(world, "is_webhook_up", False), "the webhook did not patch its new pod"),
        (lambda world: world.edit_namespace(label=None), "the webhook did not patch its new pod"),
        (lambda world: world.edit(API.name, stamp=None), "such as a GitOps sync, has taken its restart back"),
    ],
)
def test_no_success_is_claimed_that_the_pods_do_not_show(change, why):
    world = World(API, WEB)
    assert world.run(ONE_BY_ONE, {"api is restarting": lambda: change(world)}) is not None
    assert (why in world.state.failures[API.name], world.begun) == (True, [API.name])
    assert not any("healthy" in each for each in world.news)


def test_with_a_dead_webhook_nothing_is_raised_and_the_label_goes_back():
    world = World(API)
    world.is_webhook_up = False
    world.edit_namespace(label="warn")
    assert "the webhook does not patch" in world.run()
    assert (world.namespace.label, world.limits(API.name)) == ("warn", {"own"})


def test_a_resize_counts_only_once_the_status_shows_it():
    world = World(API)
    world.is_kubelet_up = False
    assert "its kubelet has not applied the resize" in world.run(IN_PLACE)


@pytest.mark.parametrize(
    ("alarm", "held"),
    [
        (Alarm("node", "node node has turned not ready"), [API.name, WEB.name]),
        (Alarm("elsewhere", "node elsewhere has turned not ready"), []),
        (Alarm("node", "cni restarted", ("kube-system", "cni"), using(0.9, 0.1)), [API.name]),
        (Alarm("node", "cni restarted", ("kube-system", "cni"), using(0.1, 0.1)), []),
        (Alarm("node", "web is not ready", ("shop", WEB.name)), [API.name]),
    ],
)
def test_freed_pods_that_may_be_harming_their_node_get_their_limits_back_in_place(alarm, held):
    world = World(replace(API, replicas=1), replace(WEB, replicas=1))
    why = world.run(IN_PLACE, {"raised in place": lambda: world.alarms.append(alarm)})
    assert (sorted(world.namespace.holds), why is None, world.stopped_pods) == (held, not held, 0)
    assert [name for name in world.workloads if world.limits(name) == {"own"}] == held


CNI = Neighbour("kube-system", "cni", "DaemonSet/cni", "a", is_ready=True, restarts=3)
FREED = Neighbour("shop", "api", API.name, "a", is_ready=True, restarts=0, is_freed=True)


@pytest.mark.parametrize(
    ("nodes", "was", "now", "words"),
    [
        ({"a": False}, CNI, CNI, "node a has turned not ready"),
        ({}, CNI, CNI, None),
        ({"a": True}, CNI, CNI._replace(restarts=4), "pod kube-system/cni on node a has restarted"),
        ({"a": True}, CNI, CNI._replace(is_ready=False), "pod kube-system/cni on node a has begun to fail its probes"),
        ({"a": True}, CNI._replace(is_ready=False), CNI._replace(is_ready=False), None),
        ({"a": True, "b": False}, CNI._replace(node="b"), CNI._replace(node="b", restarts=4), None),
    ],
)
def test_an_alarm_is_for_a_change_on_a_node_with_freed_pods(nodes, was, now, words):
    earlier, later = (
        Neighbourhood({"a": True, "b": True}, {"1": was, "2": FREED}),
        Neighbourhood(nodes, {"1": now, "2": FREED}),
    )
    assert [each.words for each in alarms_between(earlier, later, ())] == ([words] if words else [])
    assert [each for each in alarms_between(earlier, later, ["1"]) if each.victim] == []


def test_a_raise_that_a_slow_kubelet_has_not_applied_is_taken_back_all_the_same():
    world = World(API)
    world.is_kubelet_up, start = False, world.now
    for _ in world.steps(IN_PLACE):
        if world.now == start + 45:
            world.alarms.append(Alarm("node", "node node has turned not ready"))
    assert {each.limit for each in world.pods} == {"own"}


def test_a_raised_pod_is_still_watched_while_others_restart():
    world = World(API, Workload("StatefulSet/lone", 1, 1))
    why = world.run(at={"api is restarting": lambda: world.crash(world.pods_of("StatefulSet/lone")[0], "grave")})
    assert (why, world.limits("StatefulSet/lone")) == ("StatefulSet/lone failed", {"own"})


def test_undo_works_where_the_label_is_back_before_the_next_look():
    world = World(API)
    world.run()
    perform = world.perform
    world.perform = lambda *given: (perform(*given), world.edit_namespace(label="enforce"))
    for step in world.steps(UNDO):
        if step.state.is_over:
            break
    assert (world.limits(API.name), list(world.namespace.holds)) == ({"own"}, ["*"])


def test_undo_gives_every_limit_back_with_no_new_pod_whatever_is_broken():
    world = World(API, DB, Workload("StatefulSet/lone", 1, 1))
    world.run()
    world.crash(world.pods[0], "unrelated")
    pods, start = [each.uid for each in world.pods], world.now
    assert world.run(UNDO) is None
    assert ([each.uid for each in world.pods], {each.applied for each in world.pods}) == (pods, {"own"})
    assert (world.now - start < 15, world.namespace.label, world.namespace.progress) == (True, None, None)


def test_undo_of_one_workload_holds_it_until_it_is_started_by_name():
    world = World(API, WEB)
    world.run()
    assert world.run(UNDO._replace(label="enforce", workloads=[API.name], holds=[API.name])) is None
    assert (world.run(), world.limits(API.name), world.limits(WEB.name)) == (None, {"own"}, {"gone"})
    assert world.run(START._replace(workloads=[API.name], holds=[API.name])) is None
    assert (world.limits(API.name), world.namespace.holds) == ({"gone"}, {})


def test_with_no_resize_undo_restarts_what_it_safely_can_and_says_what_it_cannot():
    world = World(API, DB, Workload("StatefulSet/lone", 1, 1))
    world.run(START._replace(downtimes=["StatefulSet/lone"]))
    world.harm.clear()
    world.crash(world.pods_of(DB.name)[0], "grave")
    assert "still runs patched" in world.run(UNDO._replace(can_resize=False))
    assert ([world.limits(each) for each in world.workloads], world.harm) == ([{"own"}, {"own"}, {"gone"}], [])


def test_a_sync_that_brings_the_label_back_does_not_undo_an_undo():
    world = World(API)
    world.run()
    for step in world.steps(UNDO):
        if step.state.is_prepared and not world.namespace.holds and world.namespace.label is None:
            world.edit_namespace(label="enforce")
    assert (world.limits(API.name), world.patches(API.name)) == ({"own"}, False)


def test_a_second_start_leaves_the_first_alone_and_an_undo_takes_over():
    world = World(replace(API, replicas=30), WEB)
    first = world.steps(ONE_BY_ONE)
    next(step for step in first if step.state.restarts)
    second = State(START._replace(runner="second"))
    while not second.is_over:
        next(first)
        step = next_step(second, world.observe(), world.now)
        second = step.state
        assert step.actions == []
    assert second.stopped == "another run is at work there"
    world.perform(next_step(State(UNDO._replace(runner="third")), world.observe(), world.now).actions)
    assert ([step.actions for step in first][-1], world.state.stopped) == ([], "another run has taken it over")


@pytest.mark.parametrize("words", ["api is restarting", "api failed"])
def test_a_run_that_is_killed_is_taken_up_by_the_next(words):
    world = World(replace(API, fault="grave" if "failed" in words else None, down=1))
    steps = world.steps(START)
    next(step for step in steps if any(words in each for each in step.news))
    next(steps)
    world.run(START._replace(runner="next"))
    assert (world.begun, all(each.is_ready for each in world.pods)) == ([API.name], True)
    assert world.limits(API.name) == ({"own"} if "failed" in words else {"gone"})


def test_only_a_pod_that_is_down_is_ever_deleted():
    world = World(replace(DB, fault="grave"))
    world.run()
    assert [each.pod.is_ready for _, each in done(world, DeletePod)] == [False]


def test_what_release_0_2_0_stored_opens_whole():
    text = '{"previousMode":"warn","watching":["Deployment/api"],"putBack":{"StatefulSet/db":"it is stuck"}}'
    metadata = {
        "resourceVersion": "7",
        "labels": {"qosgate.io/mode": "enforce"},
        "annotations": {"qosgate.io/rollout": text},
    }
    state = state_of({"metadata": metadata})
    assert state.progress == Progress("warn", ("Deployment/api",), {"StatefulSet/db": "it is stuck"})
    assert state.patch()["metadata"]["annotations"]["qosgate.io/rollout"] == text
