# Gives new pods that want alignment to the topology-aware scheduler.
# The API server has filled in requests from limits before it asks this policy.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: tasd-routing
spec:
  # A pod that cannot be routed is still created.
  failurePolicy: Ignore
  # A webhook may add a container that wants alignment.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    objectSelector:
      matchExpressions:
        - { key: tasd/routing, operator: NotIn, values: [disabled] }
        # The scheduler cannot schedule itself.
        - { key: app.kubernetes.io/name, operator: NotIn, values: [topology-aware-scheduler] }
  matchConditions:
    - name: has-no-scheduler-of-its-own
      expression: object.spec.?schedulerName.orValue('default-scheduler') == 'default-scheduler'
    # A DaemonSet's pod has its node already, which may be one that the scheduler leaves alone.
    - name: has-no-node-yet
      expression: >-
        object.spec.?nodeName.orValue('') == '' &&
        !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')
    - name: wants-alignment
      expression: >-
        (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
        c.?resources.?requests.orValue({}).exists(name,
        quantity(c.resources.requests[name]).isGreaterThan(quantity('0')) && (
        name.startsWith('hugepages-') ||
        (name.contains('/') && !name.contains('kubernetes.io/')) ||
        (name == 'cpu' && quantity(c.resources.requests.cpu).isInteger() &&
        quantity(c.resources.requests.cpu).compareTo(quantity(c.resources.?limits.?cpu.orValue('0'))) == 0))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: tasd-routing
spec:
  policyName: tasd-routing
