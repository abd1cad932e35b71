apiVersion: v1
kind: Service
metadata: {{- include "remit.metadata" (list . "http") | nindent 2 }}
spec:
  selector: {{- include "remit.selector" (list . "http") | nindent 4 }}
  ports:
    - { name: http, port: 8700, targetPort: http }
{{- if .Values.outbox.callbacks }}
---
apiVersion: v1
kind: Service
metadata: {{- include "remit.metadata" (list . "callbacks") | nindent 2 }}
spec:
  selector: {{- include "remit.selector" (list . "outbox") | nindent 4 }}
  ports:
    - { name: callbacks, port: 8702, targetPort: callbacks }
{{- end }}
