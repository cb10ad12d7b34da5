apiVersion: v1
kind: Pod
metadata: {name: web-0, namespace: shop}
spec: {containers: [{name: web, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
