# A failed startup probe kills the container for good in a Never pod, within the probe's own grace period.
pod <<'Y'
restartPolicy: Never
terminationGracePeriodSeconds: 600
containers:
  - name: c
    image: @IMAGE@
    command: [sleep, '600']
    startupProbe: { exec: { command: ['false'] }, periodSeconds: 1, failureThreshold: 2, terminationGracePeriodSeconds: 2 }
Y
failed; show $C.{state.terminated.{reason,exitCode},started,restartCount}
eventually events Killing; events Killing | grep probe | sort -u
