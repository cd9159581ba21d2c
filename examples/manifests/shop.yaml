# Something to try the commands on: qosgate check examples/manifests
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: shop
spec:
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: app
          image: registry.example.com/api:4.2
          env:
            - name: LOG_FORMAT
              value: json
          resources:
            limits:
              cpu: 1500m
              memory: 1Gi # measured at peak season
            requests:
              memory: 768Mi
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: shop
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: postgres
          image: postgres:17
          resources:
            limits: {cpu: 500m, memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: mailer
  namespace: shop
spec:
  containers:
    - name: mailer
      image: registry.example.com/mailer:1.0
      resources:
        requests: {cpu: 50m, memory: 400m}
        limits: {memory: 512Mi}
