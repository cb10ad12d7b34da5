# For a throw-away cluster and the virtual provider. The waits are far too short for real services.
apiVersion: plimsoll.dev/v1alpha1
kind: ScalingConstraint
metadata: {name: trial}
spec:
  controlPolicy: {delayAfterScaleOut: 10s, scaleInInterval: 5s}
  scaleInPolicy: {hold: 10s, minNodeAge: 10s}
  nodePools:
    - name: general
      availabilityZones: [zone-a, zone-b]
      nodeTemplates:
        - {instanceType: medium, capacity: {cpu: 4, memory: 16Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 20
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: none
          resources:
            requests: {cpu: 1, memory: 1Gi}
