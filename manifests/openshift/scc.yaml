apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: resource-topology-exporter-v2
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: false
allowHostPorts: false
allowPrivilegedContainer: false
readOnlyRootFilesystem: false
runAsUser: { type: RunAsAny }
fsGroup: { type: RunAsAny }
supplementalGroups: { type: RunAsAny }
seLinuxContext:
  type: MustRunAs
  seLinuxOptions: { level: s0, type: container_device_plugin_t }
# Without this, an SCC refuses a pod that sets any seccomp profile.
seccompProfiles: [runtime/default]
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
users: ['system:serviceaccount:tas-topology-updater:rte']
