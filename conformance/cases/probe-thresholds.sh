# Only results in a row count: a probe that alternates never makes a container ready, and never kills it.
pod <<'Y'
containers:
  - name: c
    image: @IMAGE@
    command: [sleep, '600']
    readinessProbe:
      { exec: { command: [sh, -c, 'echo >>/tmp/runs; [ -e /tmp/ok ] || rm /tmp/r || ! touch /tmp/r'] }, periodSeconds: 1, successThreshold: 2, timeoutSeconds: 10 }
    livenessProbe: { exec: { command: [sh, -c, 'rm /tmp/l || ! touch /tmp/l'] }, periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 10 }
Y
await .status.phase Running; eventually k exec p -- sh -c '[ $(wc -l </tmp/runs) -ge 6 ]'
show $C.{ready,restartCount}; k exec p -- touch /tmp/ok; ready; show $C.restartCount
exit # The kubelet answers:
containerStatuses[0].ready: false
containerStatuses[0].restartCount: 0
containerStatuses[0].restartCount: 0
