# A kind cluster, where the control-plane node may be the only one.
apiVersion: tasd/v1
kind: Config
wait:
  enabled: true
images:
  pullPolicy: IfNotPresent
rte:
  tolerations:
    - { key: node-role.kubernetes.io/control-plane, operator: Exists }
