#!/usr/bin/env bash
# Runs a command in a network of its own, which has a tap device for the emulated machine and no route out.
set -euo pipefail

if [ "${1:-}" = --inside ]; then
  shift
  ip link set lo up
  ip tuntap add guest mode tap
  ip address add 192.0.2.1/24 dev guest
  ip link set guest up
  # The API server answers at its service address, so no kube-proxy is needed.
  ip address add 10.96.0.1/32 dev lo
  ip route add 10.244.0.0/24 via 192.0.2.10

  # This shell stays process 1, which must reap orphans. Its end ends every process in the namespace.
  TASD_TEST_ISOLATED=numa "$@" <&0 &
  wait $!
  exit
fi

scratch=$(mktemp -d)
child=
clean_up() {
  if [ -n "$child" ] && kill -KILL "$child" 2>/dev/null; then wait "$child" || true; fi
  rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

TMPDIR=$scratch unshare --net --pid --fork --kill-child --mount-proc "$0" --inside "$@" <&0 &
child=$!
wait $child
