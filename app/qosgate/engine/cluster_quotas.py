"""OpenShift's ClusterResourceQuotas, each of which covers the pods of several namespaces."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from qosgate.kube.pod import ApiStruct, Identity
from qosgate.kube.quota import Quota, QuotaSpec, QuotaStatus, SharedQuota
from qosgate.policy.selectors import may_select_namespace

API_VERSION = "quota.openshift.io/v1"


class _Selector(ApiStruct):
    labels: dict[str, Any] | None = None
    annotations: dict[str, str] | None = None


class _Spec(ApiStruct):
    selector: _Selector = msgspec.field(default_factory=_Selector)
    quota: QuotaSpec = msgspec.field(default_factory=QuotaSpec)


class _Member(ApiStruct):
    namespace: str = ""


class _Status(ApiStruct):
    total: QuotaStatus = msgspec.field(default_factory=QuotaStatus)
    namespaces: tuple[_Member, ...] | None = None


class ClusterQuota(ApiStruct):
    metadata: Identity
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status | None = None

    def as_quota(self, namespace: str) -> Quota:
        status = self.status.total if self.status else QuotaStatus()
        return SharedQuota(Identity(self.metadata.name, namespace), self.spec.quota, status)


class ClusterQuotas:
    """Indexed, since a cluster may have one for each of its users."""

    def __init__(self, quotas: Iterable[ClusterQuota] = ()) -> None:
        self.all = list(quotas)
        self._by_member: dict[str, list[ClusterQuota]] = defaultdict(list)
        self._by_label: dict[tuple[str, str] | None, list[ClusterQuota]] = defaultdict(list)
        for each in self.all:
            members = each.status.namespaces if each.status else None
            for member in members or ():
                self._by_member[member.namespace].append(each)
            # A namespace's annotations are not kept. The status tells whom they select, and without one anybody may be.
            if not (each.status and each.spec.selector.annotations):
                wanted = (each.spec.selector.labels or {}).get("matchLabels")
                pairs = wanted.items() if isinstance(wanted, dict) else ()
                self._by_label[next(((key, str(value)) for key, value in pairs), None)].append(each)

    def covering(self, namespace: str, labels: Mapping[str, str] | None) -> list[Quota]:
        """`labels` is None where they are not known."""
        keys = self._by_label if labels is None else [None, *labels.items()]
        selecting = [
            each
            for key in keys
            for each in self._by_label.get(key, ())
            if may_select_namespace(each.spec.selector.labels, namespace, labels)
        ]
        found = {id(each): each for each in (*self._by_member.get(namespace, ()), *selecting)}
        return [each.as_quota(namespace) for each in found.values()]
