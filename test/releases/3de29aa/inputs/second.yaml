apiVersion: tasd/v1
kind: Config
updater: { syncPeriod: 1s }
rte:
  patches:
    - target: { kind: DaemonSet }
      merge:
        spec:
          template:
            spec:
              containers:
                - name: resource-topology-exporter
                  env: [{ name: PROXY_PASSWORD, value: password-in-a-patch }]
  extra:
    - apiVersion: v1
      kind: Secret
      metadata: { name: login }
      stringData: { token: second-token }
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
