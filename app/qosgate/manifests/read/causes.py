"""Why a CPU limit in the files is not judged, and what to do about each kind."""

from typing import NamedTuple


class Kind(NamedTuple):
    code: str
    title: str
    advice: str


_SCAN = "The webhook handles their pods, and `qosgate scan` judges those."
_VALUES = Kind(
    "helm-values",
    "in Helm values",
    "Leave these to the webhook. Deleting one brings back the chart's default, and null leaves the program unpinned.",
)
RELEASES = Kind("helm-release", "Helm releases whose charts may set limits", _SCAN)
_RESOURCES = Kind("other-resource", "in operators' resources and other files", _SCAN)
_SIDECARS = Kind("sidecar", "in annotations for injected sidecars", _SCAN)
_UNBUILT = Kind("unbuilt", "in files that were not built", "Each line says what it takes to build them.")
_UNFINISHED = Kind("unfinished", "in files that something else completes", "Check that tool's output instead.")


class Cause(NamedTuple):
    kind: Kind
    why: str


HELM_VALUES = Cause(_VALUES, "it is in Helm values, which cannot carry the pin. Leave it to the webhook.")
OTHER_VALUES = Cause(_VALUES, "the chart was not rendered with these values. Pass them with --values.")
UNUSED_VALUE = Cause(_VALUES, "no workload that the chart renders has it, so it is switched off or is some operator's.")
UNRENDERED = Cause(_VALUES, "its chart was not rendered.")
RELEASE = Cause(RELEASES, "its chart may set CPU limits that these files do not show. Leave those to the webhook.")
NO_POD = Cause(_RESOURCES, "qosgate cannot tell what pods come of it. Run `qosgate scan` to judge those.")
SIDECAR = Cause(_SIDECARS, "it is a sidecar's, which is not in the file. Run `qosgate scan` to judge that.")
VARIABLES = Cause(_UNFINISHED, "its variables are not filled in. Check it once they are.")
PARAMETERS = Cause(_UNFINISHED, "the Template's parameters are not filled in. Check the output of `oc process`.")
SECRET = Cause(_UNFINISHED, "it is encrypted.")
PARTIAL = Cause(
    _UNFINISHED, "it seems to be part of a patch, as a container has no image. Check the whole that it belongs to."
)
INCOMPLETE = Cause(_UNFINISHED, "what is built is no whole workload, as a container has no image.")


def in_no_build(why: str) -> Cause:
    return Cause(_UNBUILT, f"it is in no build, since {why}")
