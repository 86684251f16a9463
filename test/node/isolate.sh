#!/usr/bin/env bash
# Runs a command where a kubelet can do its work without touching this machine: in cgroups and namespaces of its own.
set -euo pipefail

# The mount point of each cgroup hierarchy, and this process' place in it.
hierarchies() {
  while IFS=: read -r _ controllers path; do
    if [ -n "$controllers" ]; then
      echo "$(findmnt -n -f -o TARGET -t cgroup -O "$controllers") $path $controllers"
    elif [ -e /sys/fs/cgroup/cgroup.controllers ]; then
      # Under cgroup v2, a group that has processes cannot pass controllers on.
      echo "/sys/fs/cgroup /"
    else
      echo "$(findmnt -n -f -o TARGET -t cgroup2) $path"
    fi
  done </proc/self/cgroup | grep '^/sys'
}

inside() {
  local scratch=$1
  shift
  mount --make-rprivate /

  # Mounted afresh, each hierarchy shows only the new group.
  umount --lazy /sys/fs/cgroup
  mount -t sysfs sysfs /sys
  grep -q '^/sys/fs/cgroup ' "$scratch/hierarchies" || mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r target _ controllers; do
    mkdir -p "$target"
    if [ -n "$controllers" ]; then mount -t cgroup -o "$controllers" cgroup "$target"; else mount -t cgroup2 cgroup2 "$target"; fi
  done <"$scratch/hierarchies"
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    sed 's/[a-z]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi

  mount -t tmpfs tmpfs /run
  for folder in /var/lib /var/log /usr/libexec; do
    mkdir -p "$scratch$folder"
    mount --bind "$scratch$folder" "$folder"
  done

  # A kubelet writes these machine-wide unless they have the values that it wants.
  for folder in /proc/sys/vm /proc/sys/kernel; do mount --bind -o ro $folder $folder; done
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p "$scratch")
    echo "${setting#*=}" >"$file"
    [ ! -e "/proc/sys/${setting%=*}" ] || mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /

  hostname node-0
  ip link set lo up
  ip link add node type veth peer name peer
  ip address add 192.0.2.10/24 dev node
  ip link set node up
  ip link set peer up

  # This shell stays process 1, which must reap orphans.
  TASD_TEST_ISOLATED=1 TMPDIR=$scratch "$@" &
  wait $!
}

if [ "${1:-}" = --inside ]; then
  shift
  inside "$@"
  exit
fi

machine_settings() { grep -r . /proc/sys/vm/{overcommit_memory,panic_on_oom} /proc/sys/kernel/{panic,panic_on_oops,hostname}; }
before=$(machine_settings)
scratch=$(mktemp -d)
hierarchies >"$scratch/hierarchies"
groups=()
child=

clean_up() {
  local code=$?
  # The end of its process 1 ends every process and mount in a namespace.
  if [ -n "$child" ] && kill -KILL "$child" 2>/dev/null; then wait "$child" || true; fi
  for group in "${groups[@]}"; do
    for _ in {1..50}; do
      find "$group" -depth -type d -exec rmdir {} + 2>/dev/null && break
      sleep 0.1
    done
    [ ! -e "$group" ] || { echo "Could not remove the cgroup $group." >&2 && code=1; }
  done
  rm -rf "$scratch"
  [ "$(machine_settings)" = "$before" ] || { echo "The machine's settings have changed from: $before" >&2 && code=1; }
  exit $code
}
trap clean_up EXIT
trap 'exit 130' INT TERM

while read -r target path _; do
  parent=$target${path%/}
  mkdir "$parent/tasd-test-$$"
  groups+=("$parent/tasd-test-$$")
  for file in cpuset.cpus cpuset.mems; do
    [ ! -e "$parent/$file" ] || cat "$parent/$file" >"$parent/tasd-test-$$/$file"
  done
done <"$scratch/hierarchies"

(
  for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
  exec unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc "$0" --inside "$scratch" "$@"
) &
child=$!
wait $child
