# In kube-system, a pod with no budget would pin its node.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plimsoll
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "plimsoll.selector" . | nindent 6 }}
