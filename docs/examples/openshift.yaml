# OpenShift 4.18 or later, or HyperShift. The version picks the SCC, and no node reboots.
# RTE's policy comes from each kubelet's configz, so deploy again after a KubeletConfig changes it.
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
