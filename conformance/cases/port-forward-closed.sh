# A connection to a port where nothing listens is dropped, and ends kubectl port-forward with an error.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready
for websockets in true false; do
  KUBECTL_PORT_FORWARD_WEBSOCKETS=$websockets timeout 30 kubectl -n "$NS" port-forward --address 127.0.0.1 p :$PORT >$websockets 2>err & eventually grep -q Forwarding $websockets
  curl -s --noproxy '*' "http://$(grep -om1 '127.0.0.1:[0-9]*' $websockets)/" || echo "no answer"
  wait $!; echo "exit $? $(grep -om1 'connection refused' err) $(tail -n 1 err)"
done
exit # The kubelet answers:
no answer
exit 1 connection refused error: lost connection to pod
no answer
exit 1 connection refused error: lost connection to pod
