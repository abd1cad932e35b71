{{- $job := include "remit.job" . }}
{{- if .Values.prometheus.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "remit.metadata" (list . "metrics") | nindent 2 }}
    {{- with .Values.prometheus.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "remit.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: monitor
      interval: 30s
      scrapeTimeout: 20s  # a scrape waits a few seconds for each server that is down
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ quote $job }} }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "remit.metadata" (list . "alerts") | nindent 2 }}
    {{- with .Values.prometheus.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $jobs := printf `namespace="%s", cronjob=~"%s-(doctor|seals)"` .Release.Namespace (include "remit.name" .) }}
  {{- .Files.Get "monitoring/alerts.yml" | replace `job="remit"` (printf `job="%s"` $job) | trim | nindent 2 }}
    - name: remit-jobs
      rules:
        - alert: RemitScheduledJobFails
          # These two metrics come from kube-state-metrics.
          expr: >-
            kube_cronjob_status_last_schedule_time{ {{- $jobs -}} } unless on (cronjob)
            kube_cronjob_status_last_successful_time{ {{- $jobs -}} }
            >= kube_cronjob_status_last_schedule_time{ {{- $jobs -}} }
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: The last run of {{ "{{ $labels.cronjob }}" }} did not succeed.
            description: Its pod's log says what is wrong.
{{- end }}
{{- if .Values.grafana.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "remit.metadata" (list . "dashboard") | nindent 2 }}
    {{- with .Values.grafana.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  remit.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
