# What the MachineConfig puts on a node. A line marked "since 4.N" is left out on older versions.
policy: |
  (block rte
    (type process)
    (roletype system_r process)
    (typeattributeset domain (process))
    (typeattributeset container_domain (process))
    (typeattributeset container_net_domain (process))
    (typeattributeset svirt_sandbox_domain (process))
    (typeattributeset sandbox_net_domain (process))
    (typeattributeset mcs_constrained_type (process)) ; since 4.11
    (allow process proc_type (file (open read))) ; since 4.11
    ; The notify file.
    (allow process container_var_run_t (dir (add_name write)))
    (allow process container_var_run_t (file (create open read write)))
    ; The kubelet's pod-resources socket.
    (allow process container_var_lib_t (sock_file (append getattr ioctl lock open read write)))
    (allow process kubelet_var_lib_t (sock_file (append getattr ioctl lock open read write))) ; since 4.18
    (allow process kubelet_t (unix_stream_socket (connectto)))
  )
policyUnit: |
  [Unit]
  Description=Load the SELinux policy of the topology updater
  Before=kubelet.service

  [Service]
  Type=oneshot
  RemainAfterExit=true
  ExecStart=/usr/sbin/semodule -i /etc/selinux/rte.cil

  [Install]
  WantedBy=multi-user.target
hook: |
  {
    "version": "1.0.0",
    "hook": { "path": "/usr/local/bin/rte-notify.sh", "args": ["rte-notify.sh", "/run/rte/notify"] },
    "when": { "always": true },
    "stages": ["poststart", "poststop"]
  }
hookScript: |
  #!/bin/sh
  # Asks RTE to scan when a container of a Guaranteed pod starts or stops. The runtime
  # passes the container's state on stdin. A hook that fails would stop the container.
  bundle=$(sed -n 's/.*"bundle": *"\([^"]*\)".*/\1/p')
  if ! grep -Eqs '"cgroupsPath": *"[^"]*(burstable|besteffort)' "$bundle/config.json"; then
    touch -c "$1" 2>/dev/null
  fi
  exit 0
