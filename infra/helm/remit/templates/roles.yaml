{{- $app := required "Set `app` to yours, as module:attribute." .Values.app }}
{{- range $role := list "decider" "outbox" "projector" "http" "archiver" }}
{{- $own := get $.Values $role }}
{{- if $own.replicas }}
---
apiVersion: apps/v1
kind: {{ eq $role "decider" | ternary "StatefulSet" "Deployment" }}
metadata: {{- include "remit.metadata" (list $ $role) | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  minReadySeconds: 5  # for its group to settle before the next pod goes
  selector:
    matchLabels: {{- include "remit.selector" (list $ $role) | nindent 6 }}
  template: {{- include "remit.pod" (list $ $role (list "remit" "serve" $app "--role" $role)) | nindent 4 }}
  {{- if eq $role "decider" }}
  # A caller must reach one decider and no other, so each needs a name of its own.
  serviceName: {{ include "remit.name" $ }}-decider
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: { name: home }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: {{ quote $own.storage.size }} }
        {{- with $own.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "remit.metadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow  # or an outage of Kafka would block every drain
  selector:
    matchLabels: {{- include "remit.selector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
