"""Skips a test on an API server that lacks what it needs."""

import pytest

_FIRST_MINOR = {"ValidatingAdmissionPolicy": 30, "pods/resize": 33, "PodLevelResources": 34}


def skip_without(feature, plane):
    if int(plane.get("/version")["minor"]) < (first := _FIRST_MINOR[feature]):
        pytest.skip(f"{feature} is off before 1.{first}")
