kind: NodeList
items:
  - metadata: {name: left, labels: {topology.kubernetes.io/zone: a, rack: 1}}
    status: &status {capacity: {cpu: 2, memory: 8Gi, pods: 10}}
  - metadata: {name: right, labels: {topology.kubernetes.io/zone: b, rack: 2}}
    status: *status
---
kind: PodList
items:
  - metadata: {name: db-0, namespace: shop, labels: {app: db}}
    spec: &running {nodeName: left, containers: [{name: app, resources: {requests: {cpu: 100m}}}]}
    status: {phase: Running}
  - metadata: {name: db-1, namespace: shop, labels: {app: db}}
    spec: *running
    status: {phase: Running}
  - metadata: {name: web, namespace: shop, labels: {app: web}}
    spec: {containers: [{name: app, resources: {limits: {cpu: 1}}}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}
status: {disruptionsAllowed: 1}
