"""`helm test`: send a review through the Service, checking the certificate as the API server does."""

import http.client
import json
import os
import socket
import ssl
import sys

name, address = sys.argv[1:]
container = {"name": "app", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}
request = {"uid": "test", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "default", "dryRun": True}
request["object"] = {"metadata": {"name": "helm-test"}, "spec": {"containers": [container]}}
review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}

trust = ssl.create_default_context(cadata=os.environ["CA"])
connection = http.client.HTTPConnection(name)
connection.sock = trust.wrap_socket(socket.create_connection((address, 443), 10), server_hostname=name)
connection.request("POST", "/validate", json.dumps(review))
annotations = json.load(connection.getresponse())["response"]["auditAnnotations"]
print(annotations)
sys.exit(annotations["qos-class"] != "Guaranteed")
