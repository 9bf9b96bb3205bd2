# A deleted pod whose containers all exit with 0 ends as Succeeded, even with restartPolicy Always.
pod 'finalizers: [example.com/hold]' <<'Y'
terminationGracePeriodSeconds: 60
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'trap "exit 0" TERM; echo up; sleep 600 & wait'] }]
Y
ready; eventually logged up; k delete pod p --wait=false >/dev/null; succeeded
await .metadata.deletionGracePeriodSeconds 0
show $C.{state.terminated.reason,restartCount}; conditions PodReadyToStartContainers Ready
eventually events Killing; events Killing | sort -u; events Killing type | sort -u
release
exit # The kubelet answers:
containerStatuses[0].state.terminated.reason: Completed
containerStatuses[0].restartCount: 0
PodReadyToStartContainers: False
Ready: False PodCompleted
Stopping container c
Normal
