"""Random Kustomize trees."""

import json
from textwrap import indent

import yaml

from tests.builders import container, limit_ref, quota, resources, workload

AT = "/spec/template/spec"
BASE_CPU = ["250m/500m", "/500m", "100m/1", "1/2"]
OVERLAY_CPU = ["6/8", "/8", "/16", "200m", "2/3"]


def random_tree(random):
    """Its files, and the folders that build."""
    names = ["api", "web"][: random.randint(1, 2)]
    containers = {name: ["app", "proxy"][: random.randint(1, 2)] for name in names}
    files = {"base/kustomization.yaml": {"resources": [f"{name}.yaml" for name in names]}}
    for name in names:
        own = [
            container(each, cpu=random.choice(BASE_CPU), memory=random.choice(["1Gi/2Gi", "/1Gi", "1Gi"]))
            for each in containers[name]
        ]
        own[0] |= random.choice([{}, {}, {"env": [{"name": "A", "value": "1"}, limit_ref("CORES")]}])
        volumes = random.choice([{}, {"volumes": [{"name": "data", "emptyDir": {}}]}])
        files[f"base/{name}.yaml"] = workload("Deployment", *own, name=name, **volumes) | {"metadata": {"name": name}}

    def patch_into(folder, kustomization):
        name = random.choice(names)
        body, target = _random_patch(random, name, containers[name]), {"kind": "Deployment", "name": name}
        text = json.dumps(body) if random.random() < 0.15 else yaml.safe_dump(body)
        if random.random() < 0.6:
            files[f"{folder}/patch.yaml"] = text
            entry = f"- path: patch.yaml\n  target: {json.dumps(target)}\n"
        else:
            entry = f"- target: {json.dumps(target)}\n  patch: |-\n{indent(text, '    ')}\n"
        return yaml.safe_dump(kustomization) + f"patches:\n{entry}"

    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    files["extra/kustomization.yaml"], folders = patch_into("extra", component), ["base"]
    for folder in ["dev", "prod", "prod-eu"][: random.randint(1, 3)]:
        kustomization = {"resources": ["../prod" if folder == "prod-eu" else "../base"], "namespace": folder}
        kustomization |= random.choice([{}, {"namePrefix": f"{folder}-"}])
        kustomization |= {"components": ["../extra"]} if folder != "prod-eu" and random.random() < 0.25 else {}
        if folder != "prod-eu" and random.random() < 0.2:
            files[f"{folder}/quota.yaml"] = quota(random.choice(["limits.cpu", "requests.cpu"]))
            kustomization["resources"].append("quota.yaml")
        has_patch = random.random() < 0.8
        files[f"{folder}/kustomization.yaml"] = patch_into(folder, kustomization) if has_patch else kustomization
        folders.append(folder)
    return files, folders


def _random_patch(random, name, containers):
    index, sizes = random.randrange(len(containers)), resources(random.choice(OVERLAY_CPU))
    at, sidecar = f"{AT}/containers/{index}/resources", container(f"log-{random.randrange(999)}", cpu="50m/300m")

    def merging(*entries):
        spec = {"template": {"spec": {"containers": list(entries)}}} if entries else {"replicas": 3}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}

    return random.choice(
        [
            merging({"name": containers[index], "resources": sizes}),
            merging({"name": containers[index], "resources": sizes}),
            merging(
                {
                    "name": containers[index],
                    "resources": resources("/4", "/4Gi") | {"requests": {"cpu": "4", "memory": "4Gi"}},
                }
            ),
            merging({"name": containers[0]}, sidecar),
            merging(),
            [{"op": "replace", "path": f"{at}/limits/cpu", "value": "12"}],
            [{"op": "add", "path": f"{at}/limits/memory", "value": "8Gi"}],
            [{"op": "replace", "path": at, "value": resources(random.choice(["6/8", "/8"]), "1Gi/2Gi")}],
            [{"op": "add", "path": f"{AT}/containers/-", "value": sidecar}],
            [{"op": "add", "path": f"{AT}/volumes", "value": [{"name": "data", "emptyDir": {}}]}],
        ]
    )
