# The request of an HTTP probe: its path and query, the default headers, and headers that replace or repeat.
pod <<'Y'
containers:
  - name: c
    image: @IMAGE@
    command: [nc, -ll, -p, '@PORT@', -e, sh, -c, 'while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done >/tmp/new; mv /tmp/new /tmp/request; printf "HTTP/1.1 204 No Content\r\n\r\n"']
    ports: [{ name: web, containerPort: @PORT@ }]
    readinessProbe:
      periodSeconds: 1
      timeoutSeconds: 10
      httpGet:
        port: web
        path: /a b?c=d&e
        httpHeaders: [{ name: Host, value: example.test }, { name: x-twice, value: one }, { name: X-Twice, value: two }]
Y
ready; k exec p -- cat /tmp/request | tr -d '\r' | sed -E 's|kube-probe/[0-9]+\.[0-9]+$|kube-probe/VERSION|' | grep . | LC_ALL=C sort
exit # The kubelet answers:
Accept: */*
Connection: close
GET /a%20b?c=d&e HTTP/1.1
Host: example.test
User-Agent: kube-probe/VERSION
X-Twice: one
X-Twice: two
