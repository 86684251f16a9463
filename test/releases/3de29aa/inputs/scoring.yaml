type: MostAllocated
resources:
  - { name: cpu, weight: 2 }
