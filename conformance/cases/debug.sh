# kubectl debug adds a container with a root of its own. It never restarts, and leaves the pod Ready whatever its exit.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'touch /mine; sleep 600'] }]
Y
E='.status.ephemeralContainerStatuses[0]'
ready; k debug p -q --profile=general --image="$IMAGE" -c d --env=A=b -- sh -c 'echo $A $HOSTNAME; ls /mine 2>&1; exit 3'
await $E.state.terminated.exitCode 3; poke; sleep 2
show .status.phase $E.{name,state.terminated.reason,ready,restartCount}; conditions Ready; k logs p -c d
exit # The kubelet answers:
phase: Running
ephemeralContainerStatuses[0].name: d
ephemeralContainerStatuses[0].state.terminated.reason: Error
ephemeralContainerStatuses[0].ready: false
ephemeralContainerStatuses[0].restartCount: 0
Ready: True
b p
ls: /mine: No such file or directory
