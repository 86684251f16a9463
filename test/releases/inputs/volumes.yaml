apiVersion: tasd/v1
kind: Config
rte:
  extra:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
scheduler:
  extra:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: logs }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
