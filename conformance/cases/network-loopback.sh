# The containers of a pod share a loopback, which is neither another pod's nor the host's.
serve() { echo "{ name: c, image: @IMAGE@, command: [sh, -c, 'echo $1 >/tmp/index.html; exec httpd -f -p 127.0.0.1:@PORT@ -h /tmp'] }"; }
get() { k exec "$@" -- wget -qO- "http://127.0.0.1:$PORT/"; }
POD=host pod <<<"hostNetwork: true
containers: [$(serve host)]"
pod <<<"containers: [$(serve pod), { name: beside, image: @IMAGE@, command: [sleep, '600'] }]"
idle other; all_ready host p other
echo "on the host: $(answer get host)"
echo "in the pod's other container: $(answer get p -c beside)"
echo "in another pod: $(answer refused other 127.0.0.1 $PORT)"
exit # The kubelet answers:
on the host: host
in the pod's other container: pod
in another pod: Connection refused
