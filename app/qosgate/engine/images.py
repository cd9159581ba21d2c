"""What an image's name says about the program inside it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from qosgate.memo import Memo
from qosgate.policy.schema import Runtime


class ImageFacts(NamedTuple):
    runtime: Runtime | None
    own_count: re.Pattern[str] | None
    """The setting with which a `cgroup` program no longer looks at the cgroup."""
    java_8: bool


_LONGEST_NAME = 255 + 1 + 128  # Repository and tag, as registries limit them.
# Programs that count workers straight from the CPU quota. docs/runtimes.md gives the source for each.
_SIZED_FROM_CGROUP = {
    r"ingress-nginx[/-]controller(-chroot)?": "",
    r"clickhouse(-server)?": "",
    r"envoyproxy/envoy(?!:([a-z]+-)?v1\.([12][0-9]|3[0-6])\b)": "--concurrency",
    r"timberio/vector": "VECTOR_THREADS|--threads",
    r"qdrant/qdrant": "QDRANT_NUM_CPUS",
    r"dragonflydb/dragonfly": "(--|DFLY_)proactor_threads",
    r"rabbitmq|emqx(-enterprise)?|couchdb": r"\+S ?[0-9]+",
}
_CGROUP_PATTERNS = [
    (re.compile(rf"(^|/)({image})(:[^/]*)?$"), re.compile(rf"(?<!\S)({setting})\b") if setting else None)
    for image, setting in _SIZED_FROM_CGROUP.items()
]
# Only in the last part of the name: a folder such as java-team/ says nothing.
_EVIDENCE: dict[Runtime, re.Pattern[str]] = {
    "jvm": re.compile(r"(?<![a-z])([a-z]*jdk|jre|(ibm)?java|temurin|(amazon)?corretto|tomcat|jetty)(?![a-z])[^/]*$"),
    "dotnet": re.compile(r"(?<![a-z])(dotnet(/runtime|/sdk)?|aspnet)(?![a-z])[^/]*$"),
    "go": re.compile(r"(?<![a-z])golang(?![a-z])[^/]*$"),
}
# The tag 8 of a JDK's own image, or "jdk8" and the like in any.
_JAVA_8 = re.compile(
    r"((^|/)((adopt)?openjdk|eclipse-temurin|amazoncorretto|zulu-openjdk(-[a-z]+)?|(ibm)?java):"
    r"|(?<![a-z])((open)?jdk|jre|java|temurin|corretto)-?)(1\.)?8([-.:_u][^/]*)?$"
)


def _look_up(image: str) -> ImageFacts:
    name = image.partition("@")[0][-_LONGEST_NAME:]
    for pattern, own_count in _CGROUP_PATTERNS:
        if pattern.search(name):
            return ImageFacts("cgroup", own_count, False)
    runtime = next((found for found, evidence in _EVIDENCE.items() if evidence.search(name)), None)
    return ImageFacts(runtime, None, runtime == "jvm" and bool(_JAVA_8.search(name)))


IMAGE_FACTS: Mapping[str, ImageFacts] = Memo(_look_up)
