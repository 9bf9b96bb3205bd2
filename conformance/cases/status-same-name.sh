# A pod that takes the name of one just deleted by force starts afresh.
make() { pod <<Y
volumes: [{ name: v, emptyDir: {} }]
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'touch /v/$1; ls /v; sleep 600'], volumeMounts: [{ name: v, mountPath: /v }] }]
Y
}
make first; ready; k delete pod p --force --grace-period=0 >/dev/null 2>&1
make second; ready; eventually logged second; k logs p; k exec p -- ls /v; show $C.{restartCount,lastState}
exit # The kubelet answers:
second
second
containerStatuses[0].restartCount: 0
containerStatuses[0].lastState: {}
