apiVersion: tasd/v1
kind: Config
history:
  keep: 10
cluster: {}
wait:
  enabled: false
  timeout: 5m
  interval: 2s
  maxUnready: '0'
deploy:
  atomic: false
  adopt: false
  forceConflicts: false
  recreate: false
  replaceUpdater: false
  allowEmpty: false
  allowReboot: false
  canarySoak: 5s
remove:
  adopt: false
  force: false
  keepTopology: false
  allowReboot: false
images:
  pullSecrets: []
  pullPolicy: Always
  digests: false
networkPolicy:
  enabled: true
  apiServerPorts:
    - 6443
metrics:
  enabled: true
kubelet:
  policySource: auto
openshift:
  criHooks: false
  machineConfigRole: worker
updater:
  type: RTE
  syncPeriod: 10s
  verbose: 1
  fingerprints: true
  notify: false
  maxUnavailable: 10%
extra: []
api:
  labels: {}
  annotations: {}
  extra: []
  patches: []
rte:
  namespace: tas-topology-updater
  nodeSelector: {}
  tolerations: []
  priorityClassName: system-node-critical
  labels:
    team: platform
  annotations: {}
  extra:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: notes
      data:
        owner: platform
  patches:
    - target:
        kind: DaemonSet
      merge:
        spec:
          revisionHistoryLimit: 3
  config: 'podExclude: []'
  refreshNodeResources: true
nfd:
  namespace: tas-nfd
  nodeSelector: {}
  tolerations: []
  priorityClassName: system-node-critical
  labels: {}
  annotations: {}
  extra: []
  patches: []
scheduler:
  namespace: tas-scheduler
  nodeSelector: {}
  tolerations: []
  priorityClassName: system-cluster-critical
  labels: {}
  annotations: {}
  extra: []
  patches: []
  profileName: topology-aware-scheduler
  replicas: 1
  verbose: 4
  controlPlane: preferred
  scoring:
    type: LeastAllocated
  cache:
    resyncPeriod: 5s
  discardReservedNodes: false
routing:
  enabled: false
  namespaceSelector:
    tasd/routing: enabled
  labels: {}
  annotations: {}
  extra: []
  patches: []
