apiVersion: apps/v1
kind: Deployment
metadata: {name: search}
spec:
  replicas: 40
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: search
          resources:
            requests: {cpu: 2, memory: 8Gi}
