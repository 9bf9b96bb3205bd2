#!/usr/bin/env bash
# namespaces.sh HOME LOGS ADDRESS COMMAND...
# Process 1 of the node's namespaces, as root. It makes them a small host that reaches no other, and runs the command.
# HOME appears at /home, and LOGS at /home/logs.
set -eu
[ $$ = 1 ] || { echo "$0 must be process 1 of new namespaces" >&2; exit 2; }
home=$1 logs=$2 address=$3
shift 3

# Some tests need a pod's address not to be loopback. Not every kernel has dummy links.
ip link set lo up
ip link add eth0 type veth peer name peer0
ip address add "$address/24" dev eth0
ip link set peer0 up
ip link set eth0 up
echo node >/proc/sys/kernel/hostname

for file in "$home"/etc/*; do
  target=/etc/${file##*/}
  # To have no such file is as good as to have an empty one.
  if [ -e "$target" ] || [ -s "$file" ]; then mount -n --bind "$file" "$target"; fi
done
mount -n --bind "$logs" "$home/logs"
mount -n --rbind "$home" /home
# The tests of hostPath write to /tmp.
for folder in /tmp /dev/shm; do mount -n -t tmpfs tmpfs $folder; done

cd /home/farlet
# Not by exec: this shell has to stay and collect orphans.
"$@"
exit
