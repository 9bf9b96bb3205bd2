# A restart gives a new container with a clean root, while emptyDir volumes, on disk and in memory, and /dev/shm stay.
pod <<'Y'
restartPolicy: OnFailure
volumes: [{ name: disk, emptyDir: {} }, { name: memory, emptyDir: { medium: Memory } }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'ls /f /tmp/f /disk/f /memory/f /dev/shm/f 2>/dev/null; cat /dev/termination-log; [ -e /disk/f ] && exec sleep 600;
      touch /f /tmp/f /disk/f /memory/f /dev/shm/f; printf bye >/dev/termination-log; exit 3']
    volumeMounts: [{ name: disk, mountPath: /disk }, { name: memory, mountPath: /memory }]
Y
await $C.restartCount 1; ready; eventually logged disk; k logs p
show $C.lastState.terminated.{reason,exitCode,message}
last=$(field $C.lastState.terminated.containerID)
[[ $last = ?*://?* && $last != "$(field $C.containerID)" ]] && echo "a new containerID"
k exec p -- stat -fc %T /memory
exit # The kubelet answers:
/dev/shm/f
/disk/f
/memory/f
containerStatuses[0].lastState.terminated.reason: Error
containerStatuses[0].lastState.terminated.exitCode: 3
containerStatuses[0].lastState.terminated.message: bye
a new containerID
tmpfs
