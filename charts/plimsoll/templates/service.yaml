apiVersion: v1
kind: Service
metadata:
  name: plimsoll
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
spec:
  selector: {{- include "plimsoll.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8085, targetPort: http}
