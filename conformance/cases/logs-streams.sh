# /dev/stdout and /dev/stderr can be opened again, also from exec through process 1, and nothing is cut off by it.
pod <<'Y'
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'echo 1; echo 2 >/dev/stdout; echo 3 >>/proc/self/fd/1; echo 4 >/dev/stderr; test -p /dev/stdout && echo 5 pipe; sleep 600; :']
Y
ready; eventually logged pipe; k exec p -- sh -c 'echo 6 >/proc/1/fd/1; echo not logged >/dev/stdout'; eventually logged 6; k logs p | sort
exit # The kubelet answers:
not logged
1
2
3
4
5 pipe
6
