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
      stringData: { token: first-token }
