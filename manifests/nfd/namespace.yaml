apiVersion: v1
kind: Namespace
metadata:
  name: tas-nfd
  labels:
    # The updater mounts host paths, which every other level forbids.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
