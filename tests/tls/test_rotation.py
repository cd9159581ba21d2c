from datetime import timedelta

import pytest
from cryptography import x509

from qosgate.tls import issuing
from qosgate.tls.issuing import issue
from qosgate.tls.rotation import next_step
from tests.builders import NOW

NAMES = ["qosgate.qosgate.svc"]
OVERLAP = timedelta(minutes=5)


def step(data, now=NOW, names=NAMES, published=True, requested=b""):
    return next_step(data, names, now, OVERLAP, published=published, requested=requested)


def test_a_stored_secret_of_format_1_is_used_as_it_is():
    issued = issue(NAMES, NOW)
    data = {"ca.crt": issued.ca, "tls.crt": issued.certificate, "tls.key": issued.key, "requested": b""}
    assert step(data, NOW + timedelta(days=240)) == data


def test_rotation_waits_for_trust_then_overlaps_on_both_sides():
    old = step({})
    due = NOW + timedelta(days=250)
    announced = step(old, due)
    assert (announced["tls.crt"], announced["ca.crt"].count(b"BEGIN")) == (old["tls.crt"], 2)
    assert step(announced, due + OVERLAP * 9, published=False) == announced

    published = step(announced, due)
    assert step(published, due + OVERLAP / 2) == published
    assert step(published, due + OVERLAP, published=False) == announced
    switched = step(published, due + OVERLAP)
    assert (switched["tls.crt"], switched["ca.crt"]) == (announced["next.crt"], announced["ca.crt"])
    assert step(switched, due + OVERLAP * 1.5) == switched

    pruned = step(switched, due + OVERLAP * 2)
    assert old["ca.crt"] + pruned["ca.crt"] == announced["ca.crt"]
    assert step(pruned, due + OVERLAP * 3) == pruned


@pytest.mark.parametrize("cause", [{"names": ["other.svc"]}, {"requested": b"now"}])
def test_other_causes_of_a_rotation(cause):
    assert "next.crt" in step(step({}), **cause)


@pytest.mark.parametrize("damage", [{"tls.crt": b"junk"}, {"ca.crt": b""}, {"tls.key": issue(NAMES, NOW).key}])
def test_a_damaged_secret_is_issued_anew(damage):
    old = step({})
    restored = step({**old, **damage})
    assert (restored["tls.crt"] != old["tls.crt"], step(restored)) == (True, restored)


def test_a_certificate_from_a_clock_that_is_ahead_is_valid_at_once():
    issued = issue(NAMES, NOW + timedelta(hours=2))
    assert all(x509.load_pem_x509_certificate(each).not_valid_before_utc < NOW for each in issued[:2])


def test_a_stored_certificate_that_is_not_valid_yet_is_replaced(monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(issuing, "_CLOCK_SKEW", timedelta(hours=1))
        ahead = step({}, NOW + timedelta(hours=2))
    replaced = step(ahead)
    assert (replaced["tls.crt"] != ahead["tls.crt"], step(replaced)) == (True, replaced)
