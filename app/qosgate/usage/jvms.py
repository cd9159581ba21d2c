"""A container whose metrics show a JVM that qosgate has not recognised."""

from qosgate.engine.jvm_signs import pod_shows_jvm, shows_jvm
from qosgate.engine.pins import runtime_named_for
from qosgate.formats.yaml import dump_inline
from qosgate.kube.blocks import Block
from qosgate.preview.workload import Preview


def line_naming_jvm(preview: Preview, block: Block) -> str | None:
    """The entry for `rules.runtimes.images`. None if it has a runtime already, or is taken for a JVM."""
    pod, container = preview.workload.pod, block.container
    if container is None or runtime_named_for(pod, preview.decision.policy, container):
        return None
    if shows_jvm(container) or (block.role == "container" and pod_shows_jvm(pod.metadata)):
        return None
    folder, slash, last = container.image.rpartition("/")
    cut = min((last.index(each) + 1 for each in ":@" if each in last), default=None)
    return dump_inline({"image": f"{folder}{slash}{last[:cut]}{'*' if cut else ''}", "runtime": "jvm"})
