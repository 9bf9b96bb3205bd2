# What the cases network-* share. Rules and names follow a Service by a moment, so each question is asked until it is answered.

# web NAME [PORT] [MORE-SPEC] [MORE-OF-THE-PORT]: a pod with the label app=web and a port named http, by default 80.
# It answers `ask`, and is ready while it has /tmp/up.
web() {
  POD=$1 pod 'labels: { app: web }' <<Y
${3:-}
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'cd /tmp; mkdir cgi-bin; echo "\$WHO" >cgi-bin/who; chmod +x cgi-bin/who; touch up; exec httpd -f -p 0.0.0.0:${2:-80}']
    env: [{ name: WHO, value: "#!/bin/sh\necho; echo $1 sees \$REMOTE_ADDR" }]
    ports: [{ name: http, containerPort: ${2:-80}, ${4:-} }]
    readinessProbe: { httpGet: { port: http, path: /up }, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1 }
Y
}
# idle NAME [MORE-SPEC]: a pod to call from.
idle() { printf '%s\n' "${2:-}" "containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]" | POD=$1 pod; }
# service NAME FIELDS-OF-THE-SPEC
service() { printf '%s\n' 'apiVersion: v1' 'kind: Service' "metadata: { name: $1 }" "spec: { $2 }" | create; }

all_ready() { local name; for name; do POD=$name ready; done; }
pod_ip() { POD=$1 field .status.podIP; }
service_ip() { k get service "$1" -o 'jsonpath={.spec.clusterIP}'; }
# domain_in POD: the cluster's domain, such as cluster.local.
domain_in() { k exec "$1" -- sed -nE "s/^search $NS\.svc\.([^ ]+).*/\1/p" /etc/resolv.conf; }

# ask POD HOST[:PORT]: "SERVER sees ADDRESS", from a pod of `web`.
ask() { k exec "$1" -- timeout 10 wget -qO- "http://$2/cgi-bin/who"; }
# refused POD ADDRESS PORT: fails if the connection is made or times out.
refused() { k exec "$1" -- timeout 10 nc "$2" "$3" 2>&1 | grep -o 'Connection refused'; }
# lookup POD TYPE FULL-NAME: the records' values, sorted. The final dot keeps the query within the cluster's DNS.
lookup() { k exec "$1" -- nslookup "-type=$2" "$3." | sed -nE '1,2d; s/^Address: //p; s/.*\t(service|canonical name|name) = //p' | sort | grep .; }

# answer COMMAND: waits until it succeeds, and prints what it then printed.
answer() { eventually keep_output "$@"; cat output; }
keep_output() { "$@" >output; }
# gives PATTERN COMMAND, and lines COUNT COMMAND: the command, which fails unless its output is such.
gives() { "${@:2}" | grep -E "$1"; }
lines() { local text; text=$("${@:2}") && [ "$(wc -l <<<"$text")" -eq "$1" ] && echo "$text"; }

# Replaces the addresses of the case's pods and Services in its input by <name>, and masks the namespace and $domain.
named() {
  local text script
  text=$(cat)
  script=$({
    k get pods -o 'jsonpath={range .items[*]}{.status.podIP} {.metadata.name}{"\n"}{end}'
    k get services -o 'jsonpath={range .items[*]}{.spec.clusterIP} service/{.metadata.name}{"\n"}{end}'
  } | awk '/^[0-9]/ { gsub(/\./, "[.]", $1); print "s|\\b" $1 "\\b|<" $2 ">|g" }')
  sed "$script${domain:+$'\n's|\\b$domain\\b|DOMAIN|g}" <<<"$text" | masked
}
