# The shop's load: quiet nights, a lunchtime peak and an evening one.
apiVersion: plimsoll.dev/v1alpha1
kind: ReplicaScript
spec:
  repeat: {every: 1d, times: 3}
  changes:
    - {at: 0h, workload: deploy/web, replicas: 9}
    - {at: 0h, workload: deploy/render, replicas: 2}
    - {at: 0h, workload: job/reindex, replicas: 0}
    - {at: 7h, workload: deploy/web, replicas: 24}
    - {at: 9h, workload: deploy/render, replicas: 10}
    - {at: 11h30m, workload: deploy/web, replicas: 60}
    - {at: 14h, workload: deploy/web, replicas: 33}
    - {at: 17h, workload: deploy/render, replicas: 4}
    - {at: 18h30m, workload: deploy/web, replicas: 78}
    - {at: 21h30m, workload: deploy/web, replicas: 21}
