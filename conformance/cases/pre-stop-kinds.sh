# An HTTP preStop hook is sent before SIGTERM, a sleep delays it, and a failed hook does not.
pod <<'Y'
terminationGracePeriodSeconds: 60
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: http
    image: @IMAGE@
    command: [sh, -c, 'mkdir /tmp/cgi-bin; printf "#!/bin/sh\necho \$REQUEST_URI \${HTTP_USER_AGENT%%/*} >/v/http; echo" >/tmp/cgi-bin/stop; chmod +x /tmp/cgi-bin/stop;
      trap "echo term >>/v/http; exit" TERM; httpd -f -p @PORT@ -h /tmp & wait']
    readinessProbe: { tcpSocket: { port: @PORT@ }, periodSeconds: 1 }
    lifecycle: { preStop: { httpGet: { port: @PORT@, path: '/cgi-bin/stop?now' } } }
    volumeMounts: [{ name: v, mountPath: /v }]
  - name: fails
    image: @IMAGE@
    command: [sh, -c, 'trap "echo term after a failed hook >/v/fails; exit" TERM; echo up; sleep 600 & wait']
    lifecycle: { preStop: { exec: { command: ['false'] } } }
    volumeMounts: [{ name: v, mountPath: /v }]
  - name: sleeps
    image: @IMAGE@
    command: [sh, -c, 'trap "cat /v/http /v/fails; sleep 2; exit" TERM; echo up; sleep 600 & wait']
    lifecycle: { preStop: { sleep: { seconds: 5 } } }
    volumeMounts: [{ name: v, mountPath: /v }]
Y
ready; eventually logged up -c fails; k logs -f p -c sleeps >log & eventually grep -q up log
k delete pod p >/dev/null; wait; cat log; eventually events FailedPreStopHook; events FailedPreStopHook | sort -u
exit # The kubelet answers:
up
/cgi-bin/stop?now kube-lifecycle
term
term after a failed hook
PreStopHook failed
