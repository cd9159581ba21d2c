"""One rule a file. Each runs on the result of the one before."""

from qosgate.policy.rules.bounds import bounds
from qosgate.policy.rules.cpu_limit import cpu_limit
from qosgate.policy.rules.memory_limit import memory_limit
from qosgate.policy.rules.qos import qos
from qosgate.policy.rules.requests import requests
from qosgate.policy.rules.runtimes import runtimes

RULES = (requests, memory_limit, cpu_limit, runtimes, bounds, qos)
