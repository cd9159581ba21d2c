"""Stores openreports.io Reports, and deletes those of ours that are no longer wanted."""

from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError
from qosgate.cluster.readers import read_all

_OURS = "app.kubernetes.io/managed-by=qosgate"


async def publish_reports(client: Client, namespace: str, reports: Sequence[dict[str, Any]]) -> tuple[int, int]:
    """How many were written, and how many deleted. The name "" stands for every namespace."""
    everywhere = Collection("openreports.io/v1alpha1", "reports", namespace, label_selector=_OURS)
    try:
        stored = {_key(each): each for each in await read_all(client, everywhere, dict[str, Any])}
    except ClusterError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        raise ClusterError("The cluster does not serve openreports.io Reports. Install that CRD first.") from None
    written = 0
    for report in reports:
        target = replace(everywhere, namespace=_key(report)[0], name=_key(report)[1])
        old = stored.pop(_key(report), None)
        if old is None:
            written += await _unless_outdated(client, "create", replace(target, name=""), report)
        elif _content(old) != _content(report):
            metadata = old["metadata"] | report["metadata"] | {"labels": old["metadata"]["labels"]}
            written += await _unless_outdated(client, "update", target, report | {"metadata": metadata})
    for home, name in stored:
        await _unless_outdated(client, "delete", replace(everywhere, namespace=home, name=name), None)
    return written, len(stored)


async def _unless_outdated(client: Client, verb: str, target: Collection, body: object) -> bool:
    """Since the scan, a namespace may have ended, or another run may have got there first."""
    try:
        await client.call(verb, target, body)
    except ClusterError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT) and "being terminated" not in error.answer:
            raise
        return False
    return True


def _key(report: dict[str, Any]) -> tuple[str, str]:
    return report["metadata"]["namespace"], report["metadata"]["name"]


def _content(report: dict[str, Any]) -> object:
    """Without the times, so that a run which finds nothing new writes nothing."""
    return report.get("scope"), [{**each, "timestamp": None} for each in report.get("results", ())]
