# EKS, GKE or AKS, with one node pool set aside for aligned workloads.
apiVersion: tasd/v1
kind: Config
wait:
  enabled: true
  maxUnready: 5%
updater:
  # NFD also runs on arm64 nodes, and asks each kubelet for its policy on any version.
  type: NFD
  nodeSelector:
    example.com/pool: numa
  tolerations:
    - { key: example.com/pool, value: numa, effect: NoSchedule }
scheduler:
  replicas: 2
  controlPlane: ignored
  extra:
    - apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: { name: topology-aware-scheduler }
      spec:
        maxUnavailable: 1
        selector:
          matchLabels: { component: scheduler }
