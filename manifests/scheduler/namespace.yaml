apiVersion: v1
kind: Namespace
metadata:
  name: tas-scheduler
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/audit: restricted
    pod-security.kubernetes.io/warn: restricted
