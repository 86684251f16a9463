# For the Prometheus Operator. Add the labels by which your Prometheus selects these.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: { name: tasd-status, namespace: tasd-monitoring }
spec:
  selector:
    matchLabels: { app: tasd-status }
  endpoints: [{ port: metrics }]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: { name: tasd-status, namespace: tasd-monitoring }
spec:
  groups:
    - name: tasd
      rules:
        - alert: NumaStackUnhealthy
          expr: tasd_healthy == 0
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: The topology-aware scheduling stack does not work. "tasd status" says why.
        - alert: NumaStackUnchecked
          expr: tasd_check_success == 0 or time() - tasd_check_timestamp_seconds > 600 or absent(tasd_check_success)
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: The topology-aware scheduling stack has not been checked. See the log of tasd-status.
