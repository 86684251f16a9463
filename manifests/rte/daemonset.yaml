apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: resource-topology-exporter
  namespace: tas-topology-updater
spec:
  selector:
    matchLabels:
      name: resource-topology
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        name: resource-topology
    spec:
      serviceAccountName: rte
      priorityClassName: system-node-critical
      # RTE sets both, so a ready pod is one that has written its topology object.
      readinessGates:
        - conditionType: PodresourcesFetched
        - conditionType: NodeTopologyUpdated
      containers:
        - name: resource-topology-exporter
          image: quay.io/k8stopologyawareschedwg/resource-topology-exporter:v0.24.0
          command: [/bin/resource-topology-exporter]
          args:
            - --podresources-socket=unix:///host-podresources/kubelet.sock
            - --sysfs=/host-sys
            # Without this, a device that registers after RTE has started is never published.
            - --refresh-node-resources
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: spec.nodeName }
            - name: REFERENCE_NAMESPACE
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: metadata.namespace }
            - name: REFERENCE_POD_NAME
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: metadata.name }
          # Requests without limits keep the pod Burstable, so that it holds no zone's memory exclusively.
          resources:
            requests: { cpu: 50m, memory: 64Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Only root may open the kubelet's socket.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: host-podresources, mountPath: /host-podresources, readOnly: true }
            - { name: host-sys, mountPath: /host-sys, readOnly: true }
      volumes:
        # The directory outlives a restart of the kubelet, and its type makes a wrong path fail loudly.
        - name: host-podresources
          hostPath: { path: /var/lib/kubelet/pod-resources, type: Directory }
        - name: host-sys
          hostPath: { path: /sys, type: Directory }
