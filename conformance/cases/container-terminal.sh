# A container with tty has a terminal, and one with stdin waits for input that never comes.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: a, image: @IMAGE@, tty: true, stdin: true, command: [sh, -c, 'test -t 0 -a -t 1 -a -t 2 && echo terminal $TERM; echo aside >&2; sleep 1'] }
  - { name: b, image: @IMAGE@, stdin: true, command: [sh, -c, 'timeout 2 cat; echo $?; test -t 1 || echo no terminal'] }
Y
succeeded; k logs p -c a | cat -v; k logs p -c b | grep -v Terminated | sort
exit # The kubelet answers:
terminal xterm
aside
143
no terminal
