# What runs today.
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels:
    kubernetes.io/hostname: node-a
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: m6i.xlarge
    topology.kubernetes.io/zone: eu-west-1a
    plimsoll.dev/pool: general
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110}
  allocatable: {cpu: 3920m, memory: 15Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels:
    kubernetes.io/hostname: node-b
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: m6i.xlarge
    topology.kubernetes.io/zone: eu-west-1b
    plimsoll.dev/pool: general
status:
  capacity: {cpu: 4, memory: 16Gi, pods: 110}
  allocatable: {cpu: 3920m, memory: 15Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: node-c
  creationTimestamp: 2025-01-01T00:00:00Z
  labels:
    kubernetes.io/hostname: node-c
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: c6i.2xlarge
    topology.kubernetes.io/zone: eu-west-1c
    plimsoll.dev/pool: batch
spec: {taints: [{key: batch, effect: NoSchedule}]}
status:
  capacity: {cpu: 8, memory: 16Gi, pods: 110}
  allocatable: {cpu: 7920m, memory: 15Gi, pods: 110}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  labels: {app: db}
  ownerReferences: [{kind: StatefulSet, name: db, controller: true}]
spec:
  nodeName: node-a
  containers: [{name: db, resources: {requests: {cpu: 2, memory: 10Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-1
  namespace: shop
  labels: {app: db}
  ownerReferences: [{kind: StatefulSet, name: db, controller: true}]
spec:
  nodeName: node-b
  containers: [{name: db, resources: {requests: {cpu: 2, memory: 10Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
# The release.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: shop}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec:
      containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
      tolerations: [{operator: Exists}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 24
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers: [{name: cache, resources: {requests: {cpu: 500m, memory: 20Gi}}}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: render, namespace: shop}
spec:
  replicas: 10
  selector: {matchLabels: {app: render}}
  template:
    metadata: {labels: {app: render}}
    spec:
      containers: [{name: render, resources: {requests: {cpu: 1500m, memory: 2Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recommend, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: recommend}}
  template:
    metadata: {labels: {app: recommend}}
    spec:
      containers: [{name: recommend, resources: {limits: {cpu: 3, memory: 12Gi, nvidia.com/gpu: 1}}}]
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: reindex, namespace: shop}
spec:
  parallelism: 1
  template:
    metadata: {labels: {app: reindex}}
    spec:
      containers: [{name: reindex, resources: {requests: {cpu: 4, memory: 96Gi}}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: db}}}
