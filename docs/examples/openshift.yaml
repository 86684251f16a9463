# OpenShift 4.18 or later, or HyperShift. The version picks the SCC, and no node reboots.
# Before 4.20, RTE publishes the target policy, so each worker's kubelet must have that policy.
apiVersion: tasd/v1
kind: Config
wait:
  enabled: true
metrics:
  enabled: true
scheduler:
  replicas: 2
  scoring:
    type: MostAllocated
