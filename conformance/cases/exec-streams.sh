# Megabytes pass both ways unchanged, an empty input ends at once, and a program may leave its input unread.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; head -c 2000000 /dev/urandom >sent
for websockets in true false; do
  export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=$websockets
  k exec -i p -- sh -c 'cat >/tmp/f' <sent; k exec p -- cat /tmp/f | cmp - sent && echo identical
  k exec -i p -- wc -c </dev/null; seq 1 1000 | k exec -i p -- head -n 1
done
exit # The kubelet answers:
0
1
0
1
