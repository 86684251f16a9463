# One object for each node, named after it. It has no spec or status: the fields stand at the top level.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderesourcetopologies.topology.node.k8s.io
  annotations:
    # The API server demands this of any group under k8s.io.
    api-approved.kubernetes.io: https://github.com/kubernetes/enhancements/pull/1870
spec:
  group: topology.node.k8s.io
  scope: Cluster
  names:
    kind: NodeResourceTopology
    listKind: NodeResourceTopologyList
    plural: noderesourcetopologies
    singular: noderesourcetopology
    shortNames: [node-res-topo]
  versions:
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          description: The NUMA zones of one node and the resources in each.
          type: object
          required: [topologyPolicies, zones]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            topologyPolicies: &policies
              description: The kubelet's topology policy and scope in one word. The attributes replace it.
              type: array
              items: { type: string }
            zones: &zones
              type: array
              items:
                type: object
                required: [name, type]
                properties:
                  name: { type: string }
                  type: { type: string }
                  parent: { type: string }
                  attributes: &attributes
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: { type: string }
                        value: { type: string }
                  costs:
                    description: The distance to each zone, this one included.
                    type: array
                    items:
                      type: object
                      required: [name, value]
                      properties:
                        name: { type: string }
                        value: { type: integer, format: int64 }
                  resources:
                    description: Capacity is the hardware, allocatable lacks the reservations, and available also lacks what pods hold exclusively.
                    type: array
                    items:
                      type: object
                      required: [name, capacity, allocatable, available]
                      properties:
                        name: { type: string }
                        capacity: &quantity
                          anyOf: [{ type: integer }, { type: string }]
                          x-kubernetes-int-or-string: true
                          pattern: '^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$'
                        allocatable: *quantity
                        available: *quantity
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The NUMA zones of one node and the resources in each.
          type: object
          required: [zones]
          properties:
            apiVersion: { type: string }
            kind: { type: string }
            metadata: { type: object }
            topologyPolicies: *policies
            attributes: *attributes
            zones: *zones
