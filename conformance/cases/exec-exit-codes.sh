# Exit codes and deaths by signal, and a program that cannot be started, on both transports.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready
for websockets in true false; do
  export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=$websockets
  for script in 'exit 255' 'kill -KILL $$' 'kill -TERM $$' no-such-program; do k exec p -- sh -c "$script" 2>&1 | tail -n 1; done
  k exec p -- no-such-program >out 2>err; echo "exit $? [$(cat out)] $(grep -o 'executable file not found in $PATH' err)"
done
show $C.restartCount
exit # The kubelet answers:
command terminated with exit code 255
command terminated with exit code 137
command terminated with exit code 143
command terminated with exit code 127
exit 1 [] executable file not found in $PATH
command terminated with exit code 255
command terminated with exit code 137
command terminated with exit code 143
command terminated with exit code 127
exit 1 [] executable file not found in $PATH
containerStatuses[0].restartCount: 0
