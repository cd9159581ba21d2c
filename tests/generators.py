"""Seeded pods, namespaces and policies that crowd around the edge cases."""

import copy

from tests.builders import PRIVILEGED, container, limit_range, limit_ref, owned_by, pod, quota, resources

# In rising order, with several spellings of some values.
_CPU = ["0", "1m", "50m", "0.25", "250m", "500m", "1", "1000m", "1500m", "2", "4"]
_MEMORY = ["0", "32Mi", "64M", "64Mi", "128Mi", "1Gi", "1024Mi", "2Gi"]
_ENV = [
    {"name": "PLAIN", "value": "text"},
    {"name": "GOMAXPROCS", "value": "7"},
    {"name": "JAVA_TOOL_OPTIONS", "value": "-Xmx64m"},
    {"name": "JDK_JAVA_OPTIONS", "valueFrom": {"configMapKeyRef": {"name": "java", "key": "options"}}},
    limit_ref("CORES"),
    limit_ref("MILLICORES", divisor="1m"),
    limit_ref("NEIGHBOUR", containerName="c0"),
]
_SCOPES = [
    {},
    {},
    {"scopes": ["NotBestEffort"]},
    {"scopes": ["Terminating"]},
    {"scopes": ["NotTerminating"]},
    {"scopes": ["CrossNamespacePodAffinity"]},
    *(
        {"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, **values}]}}
        for operator, values in [
            ("In", {"values": ["system-node-critical"]}),
            ("NotIn", {"values": ["system-node-critical"]}),
            ("Exists", {}),
            ("DoesNotExist", {}),
        ]
    ),
]


def _pair(random, values, shape=None):
    low, high = (values[index] for index in sorted(random.choices(range(len(values)), k=2)))
    shapes = {"none": "", "request": low, "limit": f"/{high}", "both": f"{low}/{high}", "equal": f"{high}/{high}"}
    return shapes[shape or random.choices(list(shapes), [2, 2, 1, 5, 1])[0]]


def random_resources(random, shape=None):
    return resources(_pair(random, _CPU, shape), _pair(random, _MEMORY, shape))


def random_pod(random, namespace="shop", pod_level=True):
    """Nearly always valid. Pod-level resources can contradict the containers'."""
    shape = random.choices([None, "equal", "none"], [8, 2, 1])[0]

    def chance(probability):
        return random.random() < probability

    def some_container(name):
        made = container(name, resources=random_resources(random, shape))
        if chance(0.4):
            made["env"] = copy.deepcopy(random.sample(_ENV, random.randint(1, 2)))
        if chance(0.1):
            made["envFrom"] = [{"configMapRef": {"name": "settings"}}]
        if chance(0.3):
            made["image"] = random.choice(["jvm", "go", "none"])
        if chance(0.15):
            made |= random.choice(
                [PRIVILEGED, PRIVILEGED, {"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}}]
            )
        if chance(0.3):
            path = random.choices(["/data", "/system", "/sys", "/sys/fs/cgroup/"], [6, 2, 1, 1])[0]
            made["volumeMounts"] = [{"name": "data", "mountPath": path}]
        return made

    spec, metadata = {}, {}
    if chance(0.35):
        spec["initContainers"] = [
            some_container(f"i{index}") | ({"restartPolicy": "Always"} if chance(0.5) else {})
            for index in range(random.randint(1, 2))
        ]
    if pod_level and chance(0.15):
        cpu, memory = _pair(random, ["4", "8", "8500m"]), _pair(random, ["2Gi", "8Gi"])
        spec["resources"] = resources(cpu, memory)
    if chance(0.15):
        spec["activeDeadlineSeconds"] = 60
    if chance(0.15):
        spec["priorityClassName"] = "system-node-critical"
    if chance(0.1):
        term = {"topologyKey": "zone", "labelSelector": {}, "namespaces": ["elsewhere"]}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    if chance(0.05):
        item = {"path": "cpu", "resourceFieldRef": {"containerName": "c0", "resource": "limits.cpu"}}
        spec["volumes"] = [{"name": "info", "downwardAPI": {"items": [item]}}]
    if chance(0.03):
        spec["nodeSelector"] = {"kubernetes.io/os": "windows"}
    elif chance(0.8):
        spec["nodeSelector"] = {"pool": "calm"}  # Where the agent of the tests does not run.
    if chance(0.3):
        metadata = owned_by(*random.choices([("apps/v1", "StatefulSet"), ("db.example/v1", "Cluster")], [5, 1])[0], "x")
    if chance(0.04):
        metadata["annotations"] = {"qosgate.io/keep-cpu-limit": "load test"}
    containers = [some_container(f"c{index}") for index in range(random.randint(1, 3))]
    if any("volumeMounts" in each for each in containers + spec.get("initContainers", [])):
        spec["volumes"] = [*spec.get("volumes", []), {"name": "data", "emptyDir": {}}]
    if chance(0.03):
        spec["tolerations"] = [{"key": "virtual-kubelet.io/provider", "operator": "Exists"}]
    return pod(*containers, namespace=namespace, metadata=metadata, **spec)


def random_constraints(random, namespace="shop"):
    objects = []
    if random.random() < 0.45:
        kind = random.choice(["Container", "Pod"])
        resource, small, large = random.choice([("cpu", "250m", "4"), ("memory", "64Mi", "2Gi")])
        items = [
            {"min": small},
            {"min": small},
            {"max": large},
            {"maxLimitRequestRatio": random.choice(["4", "4.1", "10"])},
        ]
        if kind == "Container":
            items += [{"default": large}, {"default": small}, {"default": small}, {"defaultRequest": small}]
        item = {key: {resource: value} for key, value in random.choice(items).items()}
        objects.append(limit_range(kind, namespace=namespace, **item))
    if random.random() < 0.45:
        key = random.choice(["limits.cpu", "limits.cpu", "cpu", "requests.memory", "limits.memory", "pods"])
        made = quota(key, namespace=namespace, **random.choice(_SCOPES))
        # Tight enough for a raised request, or a pod that newly comes under it, to be refused.
        made["spec"]["hard"][key] = {"requests.memory": "1Gi", "limits.memory": "3Gi", "pods": "0"}.get(key, "100")
        objects.append(made)
    return objects


def random_rules(random):
    """Never a `deny`."""
    missing = random.choice(["warn", "fromRequest"])
    defaults = {"cpu": random.choice([None, "50m", "3"]), "memory": random.choice([None, "64Mi", "1536Mi"])}
    return {
        "requests": {"defaults": defaults | ({"memory": None} if missing == "fromRequest" else {})},
        "memoryLimit": {"missing": missing, "equalsRequest": random.choice(["ignore", "raiseRequest"])},
        "cpuLimit": {
            "action": random.choice(["remove", "remove", "remove", "raise"]),
            "guaranteed": random.choice(["keep", "keep", "removeFractional", "remove"]),
            "ceiling": {"factor": random.choice([1, 1.5, 4, 4, 100]), "minimum": random.choice(["1m", "1", "3"])},
            "protect": random.choice([[], ["jvmLoad"], ["nodeAgents", "jvmLoad"], ["nodeAgents", "jvmLoad"]]),
        },
        "runtimes": {
            "envFrom": random.choice(["keepLimit", "pin"]),
            "minimum": random.choice([1, 2]),
            "cgroup": random.choice(["auto", "auto", "v1"]),
            "images": [{"image": name, "runtime": name} for name in ("jvm", "go", "none")],
        },
    }
