{{- if .Values.apply.enabled }}
{{- $apply := list "remit" "apply" .Values.app }}
{{- range .Values.apply.acceptLosses }}{{ $apply = append $apply (printf "--accept-loss=%s" .) }}{{ end }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "remit.metadata" (list . "apply") | nindent 2 }}
  annotations:
    # After the roles, since deciders must have an app's code before it is in force.
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 1800
  template: {{- include "remit.pod" (list . "apply" $apply) | nindent 4 }}
{{- end }}

{{- $doctor := list "remit" "doctor" }}
{{- if .Values.doctor.strict }}{{ $doctor = append $doctor "--strict" }}{{ end }}
{{- $seals := list "remit" "export" "--seals" }}
{{- if .Values.seals.claim }}{{ $seals = append $seals "--output=/var/lib/remit/seals/$(POD_NAME).json" }}{{ end }}
{{- range $name, $command := dict "doctor" $doctor "seals" $seals }}
{{- with (get $.Values $name).schedule }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "remit.metadata" (list $ $name) | nindent 2 }}
spec:
  schedule: {{ quote . }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 600
      template: {{- include "remit.pod" (list $ $name $command) | nindent 8 }}
{{- end }}
{{- end }}
