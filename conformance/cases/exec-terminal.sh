# With -t the outputs are one, lines end in CRLF, TERM is set, the exit code comes back, and Ctrl-C interrupts.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; mkfifo keys; exec 3<>keys
program='trap "echo interrupted; exit 7" INT; echo $TERM; echo aside >&2; echo own >/dev/tty; stty -echo; echo waiting; while :; do sleep 0.2; done'
script -qec "kubectl -n $NS exec -it p -- sh -c '$program' 2>/dev/null" /dev/null <keys >out &
eventually grep -q waiting out; printf '\003' >&3; wait $!; echo "exit $?"; cat -v out
exit # The kubelet answers:
exit 7
xterm^M
aside^M
own^M
waiting^M
interrupted^M
