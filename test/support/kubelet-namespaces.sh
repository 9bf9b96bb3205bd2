#!/usr/bin/env bash
# usage: kubelet-namespaces.sh DIR COMMAND...
# Runs containerd, a kubelet and COMMAND (the relay) in namespaces of their own, until the input ends, which it does
# however the caller dies. Processes, mounts and links end with the namespaces. Cgroups do not, so they are all made
# under one, which is removed. Once it prints a line, DIR/holder names a process that has the namespaces.
# With DIR/kube-proxy.flags it also runs kube-proxy and CoreDNS. NFT_LIBRARIES is then the library path of `nft`.
set -euo pipefail

# Each line: the mount point, the type and the controllers.
hierarchies() {
  awk '$2 ~ "^/sys/fs/cgroup" && $3 ~ /^cgroup2?$/ {
    gsub(/(^|,)(r[wo]|nosuid|nodev|noexec|relatime|seclabel|release_agent=[^,]*)/, "", $4); print $2, $3, substr($4, 2)
  }' /proc/self/mounts
}

outside() {
  dir=$1 cgroups=()
  trap 'for cgroup in "${cgroups[@]}"; do remove_cgroup "$cgroup"; done; rm -rf --one-file-system "$dir"' EXIT
  hierarchies >"$dir/hierarchies"
  while read -r point type controllers; do
    # Version 1 stays within the caller's limits. Version 2 gives no controllers below a cgroup that has processes.
    parent=$point
    [ "$type" = cgroup2 ] || parent+=$(awk -F: -v want=",$controllers," 'index(want, "," $2 ",") { print $3 }' /proc/self/cgroup)
    [ -d "$parent" ] || parent=$point
    cgroup=$parent/${dir##*/}
    mkdir "$cgroup"
    cgroups+=("$cgroup")
    if [[ $type = cgroup && $controllers = *cpuset* ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$cgroup/$file"; done
    fi
  done <"$dir/hierarchies"
  printf '%s\n' "${cgroups[@]}" >"$dir/cgroups"
  (
    echo $BASHPID >"$dir/holder"
    exec unshare --net --mount --uts --ipc --pid --kill-child --mount-proc bash "$0" --enter "$@"
  )
}

enter() {
  while read -r cgroup; do echo $$ >"$cgroup/cgroup.procs"; done <"$1/cgroups"
  exec unshare --cgroup bash "$0" --inside "$@"
}

remove_cgroup() {
  for _ in {1..50}; do find "$1" -depth -type d -delete 2>/dev/null && return; sleep 0.1; done
  echo "could not remove $1" >&2
}

inside() {
  dir=$1; shift
  umount --recursive --no-mtab /sys/fs/cgroup
  mount -n -t tmpfs tmpfs /run
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r point type controllers; do
    mkdir -p "$point"
    if [ "$type" = cgroup2 ]; then mount -t cgroup2 cgroup2 "$point"; else mount -t cgroup -o "$controllers" cgroup "$point"; fi
  done <"$dir/hierarchies"
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    for controller in $(</sys/fs/cgroup/cgroup.controllers); do echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control; done
  fi

  # Some of the paths that the kubelet, containerd and the CNI plugins write to cannot be configured.
  mount -t tmpfs tmpfs /var/log
  mkdir "$dir"/{upper,work}
  mount -t overlay -o "lowerdir=/var/lib,upperdir=$dir/upper,workdir=$dir/work" overlay /var/lib

  # The kubelet rewrites these for the whole host unless it reads the values that it wants.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    shown=$(mktemp -p /run)
    echo "${setting#*=}" >"$shown"
    [ ! -e "/proc/sys/${setting%=*}" ] || mount --bind "$shown" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
  ip link set lo up
  echo ready

  "$@" &
  PATH=$dir/bin:$PATH containerd --config "$dir/containerd.toml" >"$dir/containerd.log" 2>&1 &
  (
    until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
    mapfile -t flags <"$dir/kubelet.flags"
    exec kubelet "${flags[@]}" >"$dir/kubelet.log" 2>&1
  ) &
  if [ -e "$dir/kube-proxy.flags" ]; then
    mapfile -t flags <"$dir/kube-proxy.flags"
    LD_LIBRARY_PATH=$NFT_LIBRARIES kube-proxy "${flags[@]}" >"$dir/kube-proxy.log" 2>&1 &
    # It exits if its first call to the API server fails, and the relay may not listen yet.
    until coredns -conf "$dir/Corefile"; do sleep 0.2; done >"$dir/coredns.log" 2>&1 &
  fi
  # This is process 1: it reaps orphans, and its end kills every other.
  cat >/dev/null
}

case $1 in
  --enter) enter "${@:2}" ;;
  --inside) inside "${@:2}" ;;
  *) outside "$@" ;;
esac
