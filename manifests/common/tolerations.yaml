# Every updater tolerates these taints, since the nodes that have them are often the ones that align pods.
tolerations:
  # Accelerators
  - { key: nvidia.com/gpu, operator: Exists }
  - { key: amd.com/gpu, operator: Exists }
  - { key: gpu.intel.com/i915, operator: Exists }
  - { key: habana.ai/gaudi, operator: Exists }
  - { key: aws.amazon.com/neuron, operator: Exists }
  - { key: google.com/tpu, operator: Exists }
  - { key: sku, operator: Equal, value: gpu }
  # Spot nodes
  - { key: cloud.google.com/gke-spot, operator: Exists }
  - { key: cloud.google.com/gke-preemptible, operator: Exists }
  - { key: kubernetes.azure.com/scalesetpriority, operator: Exists }
