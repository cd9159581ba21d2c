"""What an image's name says about the program inside it."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qosgate.memo import Memo
from qosgate.policy.schema import ImageRuntime, Runtime


class ImageFacts(NamedTuple):
    runtime: Runtime | None
    own_count: tuple[str, ...]
    """Settings with which a `cgroup` program no longer looks at the cgroup."""
    java_8: bool


_LONGEST_NAME = 255 + 1 + 128  # Repository and tag, as registries limit them.
# Programs that count workers straight from the CPU quota. docs/runtimes.md gives the source for each.
_SIZED_FROM_CGROUP = {
    r"ingress-nginx[/-]controller(-chroot)?": (),
    r"clickhouse(-server)?": (),
    r"envoyproxy/envoy(?!:([a-z]+-)?v1\.([12][0-9]|3[0-6])\b)": ("--concurrency",),
    r"timberio/vector": ("VECTOR_THREADS", "--threads"),
    r"qdrant/qdrant": ("QDRANT_NUM_CPUS",),
    r"dragonflydb/dragonfly": ("proactor_threads",),
    r"rabbitmq|emqx(-enterprise)?|couchdb": ("+S",),
}
_CGROUP_PATTERNS = [
    (re.compile(rf"(^|/)({pattern})(:[^/]*)?$"), own_count) for pattern, own_count in _SIZED_FROM_CGROUP.items()
]
_JDK_IMAGES = r"(adopt)?openjdk|eclipse-temurin|amazoncorretto|zulu-openjdk|sapmachine|ibmjava|java|jdk|jre"
_EVIDENCE: dict[Runtime, re.Pattern[str]] = {
    "jvm": re.compile(rf"(?<![a-z])({_JDK_IMAGES}|temurin|corretto|tomcat|jetty)(?![a-z])"),
    "dotnet": re.compile(r"(?<![a-z])(dotnet|aspnet)(?![a-z])"),
    "go": re.compile(r"(?<![a-z])golang(?![a-z])"),
}
_JAVA_8 = re.compile(
    r"(?<![a-z])(((adopt)?openjdk|eclipse-temurin|amazoncorretto|zulu-openjdk(-[a-z]+)?|ibmjava|java):"
    r"|((open)?jdk|jre|java|temurin|corretto)-?)(1\.)?8(?![0-9])"
)


def declared_runtimes(declared: Sequence[ImageRuntime]) -> Mapping[str, Runtime | None]:
    """Each image's runtime according to the policy."""
    return Memo(
        lambda image: next((each.runtime for each in declared if fnmatch.fnmatchcase(image, each.image)), None),
        max_bytes=1 << 16,
    )


def _look_up(image: str) -> ImageFacts:
    name = image.partition("@")[0][-_LONGEST_NAME:]
    for pattern, own_count in _CGROUP_PATTERNS:
        if pattern.search(name):
            return ImageFacts("cgroup", own_count, False)
    runtime = next((found for found, evidence in _EVIDENCE.items() if evidence.search(name)), None)
    return ImageFacts(runtime, (), runtime == "jvm" and bool(_JAVA_8.search(name)))


IMAGE_FACTS: Mapping[str, ImageFacts] = Memo(_look_up)
