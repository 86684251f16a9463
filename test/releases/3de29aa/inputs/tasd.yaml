apiVersion: tasd/v1
kind: Config
networkPolicy:
  apiServerPorts: [6443]
metrics:
  enabled: true
rte:
  config: 'podExclude: []'
  labels: { team: platform }
  patches:
    - target: { kind: DaemonSet }
      merge: { spec: { revisionHistoryLimit: 3 } }
  extra:
    - apiVersion: v1
      kind: ConfigMap
      metadata: { name: notes }
      data: { owner: platform }
scheduler:
  cache: { resyncPeriod: 5s }
