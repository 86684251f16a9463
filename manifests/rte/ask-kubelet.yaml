# An init container. It asks the node's own kubelet for its topology policy and scope, and writes them to a file for RTE.
name: ask-kubelet
command:
  - /bin/sh
  - -c
  - |
    fail() { echo "$1" >&2; exit 1; }
    [ -n "$(command -v curl)" ] || fail 'the image has no curl'
    case $HOST_IP in *:*) url="https://[$HOST_IP]:10250/configz" ;; *) url="https://$HOST_IP:10250/configz" ;; esac
    token=$(cat /var/run/secrets/kubernetes.io/serviceaccount/token) || fail 'the pod has no ServiceAccount token'
    # On stdin, the token stays out of the process list. A kubelet's certificate is often self-signed.
    reply=$(echo "Authorization: Bearer $token" | curl --header @- --insecure --noproxy '*' --globoff \
      --fail --silent --show-error --max-time 5 --retry 2 --retry-connrefused "$url" 2>&1) ||
      fail "cannot ask the kubelet at $url: $(echo "$reply" | tail -n 1)"
    for field in topologyManagerPolicy topologyManagerScope; do
      value=$(printf '%s\n' "$reply" | sed -n "s/.*\"$field\": *\"\([a-z-]*\)\".*/\1/p")
      [ -n "$value" ] || fail "the kubelet's reply has no $field"
      echo "$field: $value"
    done >/kubelet-policy/config.yaml
env:
  - name: HOST_IP
    valueFrom:
      fieldRef: { apiVersion: v1, fieldPath: status.hostIP }
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  runAsUser: 65534
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }
volumeMounts:
  - { name: kubelet-policy, mountPath: /kubelet-policy }
