"""Which nodes a look at the kubelets has missed."""

from collections import defaultdict
from collections.abc import Iterator

from qosgate.formats.text import first_few, plural
from qosgate.usage.history import History

_NODES_NAMED = 10


def gaps(history: History) -> Iterator[str]:
    by_cause = defaultdict(list)
    for node, cause in sorted(history.silent_nodes.items()):
        by_cause[cause].append(node)
    for cause, nodes in by_cause.items():
        yield f"There is no data from {plural('node', len(nodes))} {first_few(nodes, _NODES_NAMED)}: {cause}."


def coverage_json(history: History | None) -> dict[str, object]:
    if history is None:
        return {"source": None, "silentNodes": []}
    return {
        "source": "kubelets" if history.is_from_kubelets else "prometheus",
        "silentNodes": [{"name": name, "message": cause} for name, cause in sorted(history.silent_nodes.items())],
    }
