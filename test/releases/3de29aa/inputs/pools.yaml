apiVersion: tasd/v1
kind: Config
pools:
  gpu:
    nodeSelector: { kubernetes.io/hostname: worker-0 }
    tolerations: [{ key: example.com/gpu, operator: Exists }]
    syncPeriod: 1s
  dpdk:
    nodeSelector: { kubernetes.io/hostname: worker-1 }
    kubelet: { dir: /data/kubelet }
    syncPeriod: 1s
  rest:
    updater: nfd
    syncPeriod: 1s
