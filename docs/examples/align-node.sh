#!/usr/bin/env bash
# Reconfigures one drained kubeadm node over ssh, for "tasd maintain --exec". It is safe to repeat.
set -euo pipefail

root=${KUBELET_DIR:-/var/lib/kubelet}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
on_node() { ssh -o BatchMode=yes "$TASD_NODE_ADDRESS" "$@"; }

on_node sudo cat "$root/config.yaml" >"$work/old.yaml"
kubectl patch --local -f "$work/old.yaml" --type merge --patch-file "$TASD_KUBELET_CONFIG" -o yaml >"$work/new.yaml"
tasd validate --kubelet-config "$work/new.yaml"

on_node "sudo tee $root/config.yaml.new >/dev/null" <"$work/new.yaml"
on_node "sudo systemctl stop kubelet &&
  sudo mv $root/config.yaml.new $root/config.yaml &&
  sudo rm -f $root/cpu_manager_state $root/memory_manager_state &&
  sudo systemctl start kubelet"
