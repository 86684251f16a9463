apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: { name: numa-critical }
value: 1000
---
apiVersion: v1
kind: ConfigMap
metadata: { name: dashboard, namespace: default }
data: { title: NUMA }
