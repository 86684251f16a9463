# For the Prometheus Operator. Add the labels by which your Prometheus selects the ServiceMonitor and the rules.
# Prometheus finds its target through the API server, so it must be allowed to read this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: prometheus-discovery, namespace: tasd-monitoring }
rules:
  - { apiGroups: [''], resources: [services, endpoints, pods], verbs: [get, list, watch] }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: prometheus-discovery, namespace: tasd-monitoring }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: prometheus-discovery }
# This is the ServiceAccount of kube-prometheus. Change it if your Prometheus runs under another.
subjects: [{ kind: ServiceAccount, name: prometheus-k8s, namespace: monitoring }]
---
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
