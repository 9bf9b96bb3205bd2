# A liveness failure runs preStop and sends SIGTERM. With OnFailure the container restarts although it exits with 0.
pod <<'Y'
restartPolicy: OnFailure
terminationGracePeriodSeconds: 20
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'trap "cat /tmp/hook; echo term; exit 0" TERM; [ -e /v/seen ] || touch /v/seen /tmp/sick; sleep 600 & wait']
    livenessProbe: { exec: { command: [test, '!', -e, /tmp/sick] }, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10 }
    lifecycle: { preStop: { exec: { command: [sh, -c, 'echo prestop >/tmp/hook'] } } }
    volumeMounts: [{ name: v, mountPath: /v }]
Y
await $C.restartCount 1; ready; show $C.lastState.terminated.{reason,exitCode}; k logs p --previous
eventually events Killing; events Killing | sort -u
exit # The kubelet answers:
containerStatuses[0].lastState.terminated.reason: Completed
containerStatuses[0].lastState.terminated.exitCode: 0
prestop
term
Container c failed liveness probe, will be restarted
