apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "vrnic.metadata" . | nindent 2 }}
data:
  vrnicd.yaml: |
    {{- include "vrnic.config" . | nindent 4 }}
