# A Job completes although its sidecars end badly: one fails on SIGTERM, and one has to be killed.
{ cat <<'Y'; spec <<'Z' | sed 's/^/      /'; } | create
apiVersion: batch/v1
kind: Job
metadata: { name: j }
spec:
  backoffLimit: 0
  template:
    spec:
Y
restartPolicy: Never
terminationGracePeriodSeconds: 4
initContainers:
  - { name: deaf, image: @IMAGE@, restartPolicy: Always, command: [sleep, '600'] }
  - name: failing
    image: @IMAGE@
    restartPolicy: Always
    command: [sh, -c, 'trap "exit 7" TERM; touch /tmp/up; sleep 600 & wait']
    startupProbe: { exec: { command: [test, -e, /tmp/up] }, periodSeconds: 1, failureThreshold: 60 }
containers: [{ name: c, image: @IMAGE@, command: ['true'] }]
Z
k wait job/j --for=condition=Complete --timeout="${WAIT_SECONDS}s" >/dev/null || give_up "the Job"
k get pods -o 'jsonpath={.items[*].status.phase} {.items[*].status.initContainerStatuses[*].state.terminated.exitCode}'
exit # The kubelet answers:
Succeeded 137 7
