{{- if eq .Values.provider "externalgrpc" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: plimsoll-externalgrpc
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "plimsoll.labels" . | nindent 4 }}
data:
  config.yaml: |
    address: {{ required "externalgrpc.address is required: the plug-in's host:port" .Values.externalgrpc.address | quote }}
    grpc_timeout: {{ quote .Values.externalgrpc.timeout }}
    {{- if .Values.externalgrpc.tlsSecret }}
    cert: /etc/plimsoll/tls/tls.crt
    key: /etc/plimsoll/tls/tls.key
    cacert: /etc/plimsoll/tls/ca.crt
    {{- end }}
{{- end }}
