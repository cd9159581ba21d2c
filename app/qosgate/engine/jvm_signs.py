"""Whether a container may run a JVM. Any sign will do, since a wrong yes costs only a ceiling."""

import re
from collections.abc import Iterator

from qosgate.kube.pod import Container, Metadata
from qosgate.memo import Memo

_PLATFORMS = (
    r"java(?!script)|jdk|jvm|(?<![a-z])(jre|scala|kotlin|clojure|groovy|gradle|maven|spring(boot)?|akka|pekko)(?![a-z])"
    r"|temurin|corretto|zulu|liberica|semeru|graalvm|sapmachine|quarkus|micronaut|helidon|dropwizard|vertx"
    r"|tomcat|tomee|catalina|jetty|wildfly|jboss|payara|glassfish|weblogic|websphere|open-?liberty|karaf"
)
_PRODUCTS = (
    r"elasticsearch|opensearch(?!-dashboards)|logstash|solr|kafka|confluentinc/|strimzi|debezium|zookeeper|cassandra"
    r"|pulsar|activemq|artemis|rocketmq|hazelcast|ignite|infinispan|neo4j|hadoop|hbase|hive|spark|flink|nifi|druid"
    r"|pinot|trino|presto|keycloak|jenkins|sonarqube|nexus|artifactory|atlassian|teamcity|rundeck|camunda|zeebe"
    r"|metabase|graylog|zipkin|skywalking|nacos|eureka|wiremock|guacamole|geoserver|liferay|alfresco|minecraft"
)
_OPTIONS = r"(?<![a-z])-(xm[sxn]\d|xx:|javaagent|agentlib|d[a-z]+\.[a-z.]+=)|\.[jw]ar(?![a-z])|jdbc:|classpath:"


def _matching(pattern: str) -> Memo[str, bool]:
    """Most texts come again and again. Only the start of a long one is read."""
    search = re.compile(pattern).search
    return Memo(lambda text: search(text[:4096].lower()) is not None, max_bytes=1 << 19)


_IMAGES = _matching(f"^(?!.*-exporter).*?({_PLATFORMS}|{_PRODUCTS})")
_TAGS = _matching(_PLATFORMS)
_WORDS = _matching(f"{_PLATFORMS}|{_OPTIONS}|(?<![a-z])(jmx|jolokia|jdwp|actuator)|/q/(health|metrics)")
# Not a product's name, which in a variable more often says where that product is.
_VARIABLES = _matching(f"{_PLATFORMS}|jmx|classpath|heap_?(opts|size)|jdbc|log4j|logback|^logging_level_|^management_")
_VALUES = _matching(_OPTIONS)


def shows_jvm(container: Container) -> bool:
    # Apart, since each release has a new tag.
    repository, _, tag = container.image.partition("@")[0].rpartition(":")
    if not repository or "/" in tag:
        repository, tag = container.image, ""
    return (
        _IMAGES[repository]
        or _TAGS[tag.strip("0123456789.v")]
        or any(_VARIABLES[each.name] or _VALUES[each.value] for each in container.env)
        or any(map(_WORDS.__getitem__, _words_of(container)))
    )


def pod_shows_jvm(metadata: Metadata) -> bool:
    """As by an agent's `instrumentation.opentelemetry.io/inject-java`, or a metrics path under /actuator."""
    return any(
        _WORDS[key] or _WORDS[value[:100]]
        for entries in (metadata.annotations, metadata.labels)
        for key, value in entries.items()
        if not key.startswith("qosgate.io/")
    )


def _words_of(container: Container) -> Iterator[str]:
    yield container.name
    yield from map(str, container.command + container.args)
    yield from (port.name for port in container.ports)
    for probe in (container.liveness_probe, container.readiness_probe, container.startup_probe):
        if probe and probe.http_get:
            yield probe.http_get.path
        elif probe and probe.exec:
            yield from map(str, probe.exec.command)
