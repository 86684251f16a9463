apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tas-nfd-topology-updater
  namespace: tas-nfd
spec:
  selector:
    matchLabels:
      app: tas-nfd-topology-updater
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app: tas-nfd-topology-updater
    spec:
      serviceAccountName: tas-nfd-topology-updater
      priorityClassName: system-node-critical
      containers:
        - name: nfd-topology-updater
          image: registry.k8s.io/nfd/node-feature-discovery:v0.19.0
          command: [/usr/bin/nfd-topology-updater]
          args:
            - -podresources-socket=/host-podresources/kubelet.sock
            # Watching the kubelet's state would mean mounting its whole root, with every pod's secrets.
            - -kubelet-state-dir=
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: spec.nodeName }
            - name: NODE_ADDRESS
              valueFrom:
                fieldRef: { apiVersion: v1, fieldPath: status.hostIP }
          ports:
            - { name: http, containerPort: 8080, protocol: TCP }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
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
