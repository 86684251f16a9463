# Creating, changing or deleting this reboots every node of the pool. The files come from node-files.yaml.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-resource-topology-exporter
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition: { version: 3.2.0 }
