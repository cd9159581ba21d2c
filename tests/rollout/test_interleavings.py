"""Rollouts in generated namespaces, while pods crash, people deploy, GitOps reverts and the API server fails."""

import os
from collections import Counter
from random import Random

from qosgate.rollout.state import Pace
from qosgate.rollout.verdicts import why_unfinished
from tests.rollout.world import START, UNDO, Workload, World

SEED, CASES = int(os.environ.get("QOSGATE_TEST_SEED", 1)), int(os.environ.get("QOSGATE_TEST_EXAMPLES", 200))


def generated(random):
    workloads = [
        Workload(
            f"{'StatefulSet' if (down := random.choice([0, 0, 1, 1, 2, 9])) else 'Deployment'}/w{number}",
            random.randint(1, 4),
            down,
            random.choice([None] * 15 + ["crash", "grave", "unrelated", "unready"]),
            can_be_raised=random.random() < 0.7,
        )
        for number in range(random.randint(1, 5))
    ]
    groups = [random.sample(workloads, random.randint(1, len(workloads))) for _ in range(random.randint(0, 2))]
    budgets = [
        ({each.name for each in group}, sum(each.replicas for each in group) - random.randint(0, 2)) for group in groups
    ]
    return World(*workloads, budgets=budgets)


def meddle(world, random):
    if not (world.pods and world.workloads):
        return
    pod, name = random.choice(world.pods), random.choice(list(world.workloads))
    random.choice(
        [
            lambda: world.crash(pod, random.choice(["crash", "grave"]), is_down=random.random() < 0.5),
            lambda: (world.pods.remove(pod), world.disturbed.add(pod.workload)),
            lambda: (world.workloads.pop(name), world.disturbed.add(name), world.tick()),
            lambda: world.edit(name, replicas=random.randint(1, 4)),
            lambda: world.edit(name, why_left="it is paused"),
            lambda: world.edit(name, stamp=None),
            lambda: world.edit_namespace(label=random.choice([None, "enforce"])),
            lambda: world.edit_namespace(),
            lambda: setattr(world, "is_webhook_up", not world.is_webhook_up),
        ]
    )()


def check_claims(world, goal, step):
    for name in world.workloads:
        pods = world.pods_of(name)
        if f"{name} is restarted and healthy." in step.news:
            assert {(each.is_ready, each.applied) for each in pods} == {(True, "gone" if goal.is_start else "own")}
        if f"{name} has its limits again, and is healthy." in step.news:
            assert {(each.is_ready, each.applied) for each in pods} == {(True, "own")}


def test_no_budget_is_broken_no_service_is_lost_and_no_success_is_claimed_falsely():
    seen = Counter()
    for case in range(CASES):
        random = Random(f"{SEED} {case}")
        world, trouble = generated(random), random.choice([0, 0.01, 0.05])

        def between(world=world, random=random, trouble=trouble):
            if random.random() < trouble:
                meddle(world, random)

        for number, goal in enumerate([START, START, UNDO]):
            goal = goal._replace(
                runner=str(number), pace=Pace(random.randint(1, 4), 3, 20), can_resize=random.random() < 0.8
            )
            for step in world.steps(
                goal, lambda random=random, trouble=trouble: random.random() < 3 * trouble, between
            ):
                check_claims(world, goal, step)
                if number == 0 and random.random() < trouble / 3:
                    break  # Killed.
            else:
                is_success = why_unfinished(world.state, world.observe()) is None
                seen[goal.verb, is_success] += 1
                if is_success and goal.is_start:
                    assert world.namespace.label == "enforce", case
                    assert all(
                        world.limits(name) <= {"gone"} for name in world.state.restarted & world.workloads.keys()
                    ), case
                elif is_success:
                    assert {each.applied for each in world.pods} <= {"own"}, case
                if "another run" not in (world.state.stopped or ""):
                    assert world.state.holds.keys() <= world.namespace.holds.keys(), case
            assert world.harm == [], case
        seen["restarts under a budget"] += sum(name in names for name in world.begun for names, _ in world.budgets)
        seen["put back"] += len(world.namespace.holds)
    print(seen)
    assert len(seen) == 6
    assert min(seen.values()) > CASES / 20
