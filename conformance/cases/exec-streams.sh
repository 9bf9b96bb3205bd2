# Megabytes pass both ways unchanged, an empty input ends at once, and a program may leave its input unread.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; head -c 2000000 /dev/urandom >sent; seq 1 300000 >numbers; mkfifo input; exec 3<>input
for websockets in true false; do
  export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=$websockets
  [ "$(k exec -i p -- md5sum <sent)" = "$(md5sum <sent)" ] && echo "the input is whole"
  # A kubelet may drop what is still on its way when the program ends, so the program waits until all has arrived.
  k exec -i p -- sh -c 'seq 1 300000; read end' <input >$websockets & eventually grep -qx 300000 $websockets
  echo >&3; wait $!; cmp $websockets numbers && echo "the output is whole"
  k exec -i p -- wc -c </dev/null; seq 1 1000 | k exec -i p -- head -n 1
done
exit # The kubelet answers:
the input is whole
the output is whole
0
1
the input is whole
the output is whole
0
1
