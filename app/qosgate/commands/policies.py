"""Reads a policy from a file or from a ConfigMap."""

import sys
from pathlib import Path

from qosgate.commands.errors import CommandError
from qosgate.policy.loading import MAX_BYTES, PolicyError, load_policy, policy_in_configmap
from qosgate.policy.matching import Policy


def read_policy(file: Path | None) -> Policy:
    """With no file, the default policy."""
    if file is None:
        return load_policy(b"")
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
            return load_policy(source.read(MAX_BYTES + 1))
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
    except PolicyError as error:
        raise CommandError(*(f"{file}: {mistake}" for mistake in error.mistakes)) from None


def stored_policy(name: str, data: dict[str, str]) -> Policy:
    try:
        return policy_in_configmap(data)
    except PolicyError as error:
        raise CommandError(*(f"ConfigMap {name}: {mistake}" for mistake in error.mistakes)) from None
