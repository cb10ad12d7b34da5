{{- with .Values.constraint }}
apiVersion: plimsoll.dev/v1alpha1
kind: ScalingConstraint
metadata:
  name: plimsoll
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "plimsoll.labels" $ | nindent 4 }}
spec: {{- toYaml . | nindent 2 }}
{{- end }}
