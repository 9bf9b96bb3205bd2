# Deletion stops the main container first, and then the sidecars one by one, from the last to the first.
pod <<'Y'
terminationGracePeriodSeconds: 60
volumes: [{ name: v, emptyDir: {} }]
initContainers:
  - name: first
    image: @IMAGE@
    restartPolicy: Always
    command: [sh, -c, 'trap "cat /v/log; echo first; sleep 2; exit" TERM; echo up; sleep 600 & wait']
    volumeMounts: [{ name: v, mountPath: /v }]
  - name: second
    image: @IMAGE@
    restartPolicy: Always
    command: [sh, -c, 'trap "sleep 1; echo second >>/v/log; exit" TERM; echo up; sleep 600 & wait']
    lifecycle: { preStop: { exec: { command: [sh, -c, 'echo preStop of second >>/v/log'] } } }
    volumeMounts: [{ name: v, mountPath: /v }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'trap "sleep 3; echo main >>/v/log; exit" TERM; echo up; sleep 600 & wait']
    volumeMounts: [{ name: v, mountPath: /v }]
Y
ready; eventually logged up -c second; eventually logged up -c c
k logs -f p -c first >log & eventually grep -q up log
k delete pod p >/dev/null; wait; cat log
exit # The kubelet answers:
up
preStop of second
main
second
first
