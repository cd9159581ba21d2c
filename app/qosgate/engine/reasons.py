"""Every reason that a finding can give. Messages, `scan`'s blockers and docs/reasons.md are all made from these."""

from enum import Enum, unique
from typing import NamedTuple

import msgspec


class Entry(NamedTuple):
    code: str
    """The name in JSON, logs and metrics. Cases with one cause and different remedies share it."""
    wording: str
    """What is so."""
    remedy: str = ""
    """What to do."""
    setting: str | None = None
    """The key of the policy that decides it, where that is not the rule's own."""
    blocker: str | None = None
    """If it keeps a namespace from being ready to enforce, what `scan` calls it."""


class Explanation(msgspec.Struct, frozen=True, gc=False):
    """A reason with the particulars of one pod filled in."""

    reason: "Reason"
    wording: str
    remedy: str
    setting: str | None


_GUARANTEED = "rules.cpuLimit.guaranteed"
_NAME_THE_RUNTIME = "name the container's runtime in rules.runtimes.images or in the annotation qosgate.io/runtime"
_CLEAR_DEFAULT = "Give each workload that relies on that default its own CPU request and limit, and then remove it"
_SET_IN_WORKLOAD = "Set the value in the workload"


@unique
class Reason(Enum):
    # Why a pod keeps its CPU limits.
    GUARANTEED = Entry(
        "guaranteed",
        "the pod is Guaranteed, and as Burstable it would be killed sooner when its node runs out of memory",
        f'To remove the limit anyway, set {_GUARANTEED} to "removeFractional"',
        _GUARANTEED,
    )
    EXCLUSIVE_CORES = Entry(
        "guaranteed",
        "the pod is Guaranteed and {container} may have exclusive cores",
        f'To remove the limit anyway, set {_GUARANTEED} to "remove"',
        _GUARANTEED,
    )
    LIMIT_RANGE = Entry(
        "limit-range",
        "without a CPU limit, LimitRange {name} would reject the pod",
        "Remove {keys} from that LimitRange",
        blocker="LimitRange",
    )
    LIMIT_RANGE_DEFAULT = Entry(
        "limit-range",
        "without a CPU limit, LimitRange {name} would give the container its default.cpu instead",
        _CLEAR_DEFAULT,
        blocker="LimitRange",
    )
    LIMIT_RANGE_TOTAL = Entry(
        "limit-range",
        "with only the limits that have to stay, LimitRange {name} would reject the pod",
        "Relax {key} in that LimitRange",
        blocker="LimitRange",
    )
    QUOTA = Entry(
        "quota",
        "without a CPU limit, ResourceQuota {names} would reject the pod",
        "Remove limits.cpu from its spec.hard, and count requests.cpu instead",
        blocker="ResourceQuota",
    )
    CLUSTER_UNKNOWN = Entry(
        "cluster-unknown",
        "{cause}, so it cannot rule out a ResourceQuota or LimitRange that would reject the pod",
        "Recreate the pod once qosgate has caught up with the cluster",
    )
    OWNER = Entry(
        "owner",
        "the pod's controller {name} may keep recreating a pod that differs from its spec",
        "If it does not, add {kind} to rules.cpuLimit.owners",
        "rules.cpuLimit.owners",
    )
    RUNTIME_CLASS = Entry(
        "runtime-class",
        "RuntimeClass {name} may use the limit to size a virtual machine",
        "If it does not, add it to rules.cpuLimit.runtimeClasses",
        "rules.cpuLimit.runtimeClasses",
    )
    WINDOWS = Entry(
        "windows",
        "on Windows the limit is a container's only CPU control",
        "To run without one, remove it from the workload",
    )
    OPT_OUT = Entry(
        "opt-out",
        "the pod opts out, giving the reason {why}",
        "To remove the limit, delete the annotation qosgate.io/keep-cpu-limit or set rules.cpuLimit.allowOptOut to "
        "false",
        "rules.cpuLimit.allowOptOut",
    )
    POD_LEVEL_LIMIT = Entry(
        "pod-level",
        "the CPU limit in spec.resources applies to every container, and one of them has to keep it",
        "Resolve that container's finding first",
    )
    CONFLICT = Entry(
        "conflict",
        "the overrides that match the pod contradict each other",
        "Correct them in the policy",
        "overrides",
        blocker="conflicting overrides",
    )
    NOT_PATCHED = Entry(
        "not-patched",
        "the API server could not call qosgate to patch the pod, or a later webhook undid the patch",
        "Recreate the pod",
    )

    # Why one container keeps its CPU limit.
    ZERO_REQUEST = Entry(
        "zero-request",
        "its CPU request is 0, so without a limit it would get almost no CPU on a busy node",
        "Set resources.requests.cpu",
    )
    VOLUME_READS_LIMIT = Entry(
        "limit-is-read",
        "volume {name} exposes the limit, and would show all of the node's CPUs without it",
        "Make that volume read requests.cpu instead",
    )
    ENV_READS_LIMIT = Entry(
        "limit-is-read",
        "the variable {name} reads the limit, and the policy does not let qosgate pin its value",
        "Give the variable a literal value",
        "rules.runtimes.pin",
    )
    IMAGE_READS_LIMIT = Entry(
        "limit-is-read",
        "the image sets its number of workers from the limit, and would see all of the node's CPUs without it",
        'Set that number in the program\'s own settings, then give the image the runtime "none" in '
        "rules.runtimes.images",
        "rules.runtimes.images",
    )
    ENV_FROM = Entry(
        "env-from",
        "adding {names} could hide a value that comes from envFrom",
        f'If envFrom holds no such value, set rules.runtimes.envFrom to "pin", or {_NAME_THE_RUNTIME}',
        "rules.runtimes.envFrom",
    )
    JAVA_8 = Entry(
        "cannot-pin", "Java 8 ignores JDK_JAVA_OPTIONS", "Give the container a JAVA_TOOL_OPTIONS with a literal value"
    )
    JAVA_VALUE_FROM = Entry(
        "cannot-pin",
        "{name} comes from valueFrom, so qosgate cannot add to it",
        "Give it a literal value, or pass {flag} yourself",
    )
    UNKNOWN_RUNTIME = Entry(
        "unknown-runtime",
        'its runtime is not known, and rules.runtimes.unknown is "keepLimit"',
        f"To remove the limit, {_NAME_THE_RUNTIME}",
        "rules.runtimes.unknown",
    )

    # Why a value is not added or raised.
    LIMIT_RANGE_BOUND = Entry(
        "limit-range", "with that value, LimitRange {name} would reject the pod", "Relax {key} in that LimitRange"
    )
    QUOTA_COST = Entry("quota", "ResourceQuota {name} counts {key} and could run out", _SET_IN_WORKLOAD)
    QUOTA_SCOPE = Entry(
        "quota",
        "the pod would become {qos} and so come under ResourceQuota {name}",
        "Size the workload to fit that quota",
    )
    STATED_ZERO = Entry(
        "zero-request", "the request is set to 0, and qosgate never overwrites that", "Raise it or remove it"
    )
    POD_LEVEL_SIZE = Entry("pod-level", "the pod is sized by spec.resources", "Set the request there")
    POD_LEVEL_BOUND = Entry("pod-level", "with that value, {problem}", "Raise the value in spec.resources first")
    OWN_RULES = Entry("own-rules", "with that value, the pod would break {key}", "Size the workload to fit", "{key}")
    HPA = Entry(
        "hpa",
        "HorizontalPodAutoscaler {name} divides usage by this request, so it would scale differently",
        "Set the request in the workload, and adjust the autoscaler's target to match",
    )

    # How a pod breaks a rule.
    MISSING = Entry("missing", "has no {value}", "Set {field}")
    ZERO = Entry("missing", "has a {value} of 0", "Set {field} above 0")
    UNEQUAL = Entry("unequal", "has a memory request of {request}, below its limit of {limit}", "Make them equal")
    FORBIDDEN = Entry("forbidden", "has a CPU limit of {limit}", "Remove resources.limits.cpu and keep the request")
    FORBIDDEN_DEFAULT = Entry(
        "forbidden",
        "has a CPU limit of {limit}, which is the default of LimitRange {name}",
        "Remove resources.limits.cpu, and remove default.cpu and max.cpu from that LimitRange",
    )
    TOO_SMALL = Entry("out-of-bounds", "has a {value} of {amount}", "Set it to at least {bound}")
    TOO_LARGE = Entry("out-of-bounds", "has a {value} of {amount}", "Set it to at most {bound}")
    RATIO = Entry(
        "out-of-bounds",
        "has a {value} of {amount} and a request of {request}",
        "Keep the limit within {bound} times the request",
    )
    CLASS_NOT_ALLOWED = Entry(
        "not-allowed", "has the QoS class {qos}{cause}, and the policy allows only {allowed}", "To change that, {how}"
    )
    EMPTY_POD_RESOURCES = Entry(
        "empty-pod-resources",
        "is empty, which makes the pod BestEffort on Kubernetes 1.34 whatever its containers request",
        "Remove it",
    )
    CONFLICTING_OVERRIDES = Entry(
        "conflict",
        "is not changed, because the overrides {names} contradict each other for it: {contradiction}",
        "Correct them in the policy",
        "overrides",
        blocker="conflicting overrides",
    )

    # What is changed, and what is left alone.
    REMOVED = Entry("removed", "has its CPU limit of {limit} removed, and keeps its request of {request}")
    DEFAULT_REMOVED = Entry("removed", "is not given the CPU limit of {limit} that LimitRange {name} fills in")
    ADDED = Entry("added", "is given a {value} of {amount}")
    RAISED = Entry("raised", "has its {value} raised from {old} to {amount}")
    PINNED = Entry("pinned", "still counts the same CPUs, through {pins}")
    EXEMPTION = Entry("exemption", "{what}; allowed by exemption {name}", setting="exemptions")
    EXCLUDED_NAMESPACE = Entry(
        "excluded-namespace", "is left alone, because its namespace is in excludedNamespaces", "", "excludedNamespaces"
    )
    MIRROR_POD = Entry("mirror-pod", "is left alone, because a mirror pod only reflects a file on its node")

    # What only the commands report.
    INVALID = Entry("invalid", "would be rejected by the API server: {problem}")
    MEMORY_TYPO = Entry(
        "likely-typo", "sets {field} to {amount}, which is {bytes} bytes", "Write {meant} for megabytes"
    )
    CPU_TYPO = Entry("likely-typo", "sets {field} to {amount}, which is {cores} cores", "Write {meant} for millicores")
    REJECTED_BY_LIMIT_RANGE = Entry(
        "refused-by-cluster", "would be rejected by {key} in LimitRange {name}, with or without qosgate"
    )
    REJECTED_BY_QUOTA = Entry(
        "refused-by-cluster",
        "does not set {key}, so ResourceQuota {name} would reject the pod, with or without qosgate",
    )
    REJECTED_IN_DRY_RUN = Entry("refused-by-cluster", "was rejected in a dry run, with or without the patch: {answer}")
    PATCH_REJECTED = Entry(
        "dry-run",
        "was rejected in a dry run because of the patch: {answer}",
        "Relax that admission policy before you enforce",
        blocker="another admission policy",
    )
    PATCH_UNDONE = Entry(
        "dry-run",
        "got a CPU limit back in a dry run",
        "Find the webhook or admission policy that adds it",
        blocker="another admission policy",
    )
    NOT_TRIED = Entry("not-tried", "ended before its dry run", "Scan again")

    def __init__(self, code: str, wording: str, remedy: str, setting: str | None, blocker: str | None) -> None:
        self.code = code
        self.wording = wording
        self.remedy = remedy
        self._setting = setting
        self.blocker = blocker

    def explain(self, **particulars: object) -> Explanation:
        return Explanation(
            self,
            self.wording.format_map(particulars),
            self.remedy and self.remedy.format_map(particulars),
            self._setting and self._setting.format_map(particulars),
        )
