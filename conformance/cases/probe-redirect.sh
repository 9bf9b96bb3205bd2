# An HTTP probe follows a redirect on the same host, and counts one to another host as a success without following it.
pod <<'Y'
containers:
  - name: server
    image: @IMAGE@
    command:
      - nc
      - -ll
      - -p
      - '@PORT@'
      - -e
      - sh
      - -c
      - |
        read method path rest; while read -r line && [ ${#line} -gt 1 ]; do :; done
        case $path in
          /to-good) status='302 Found\r\nLocation: /good' ;;
          /to-bad) status='302 Found\r\nLocation: /bad' ;;
          /away) status='302 Found\r\nLocation: http://127.0.0.2:@PORT@/bad' ;;
          /good) status='399 Odd' ;;
          *) status='500 Bad' ;;
        esac
        printf "HTTP/1.1 $status\r\nContent-Length: 0\r\n\r\n"
  - { name: to-good, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { httpGet: { port: @PORT@, path: /to-good }, periodSeconds: 1, timeoutSeconds: 10 } }
  - { name: to-bad, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { httpGet: { port: @PORT@, path: /to-bad }, periodSeconds: 1, timeoutSeconds: 10 } }
  - { name: away, image: @IMAGE@, command: [sleep, '600'], readinessProbe: { httpGet: { port: @PORT@, path: /away }, periodSeconds: 1, timeoutSeconds: 10 } }
Y
await "$(of to-good).ready" true; await "$(of away).ready" true; eventually event_says Unhealthy 500
messages Ready; eventually events ProbeWarning; events ProbeWarning | cut -d: -f1,2 | sort -u
exit # The kubelet answers:
Ready: containers with unready status: [to-bad]
Readiness probe warning: Probe terminated redirects, Response body
