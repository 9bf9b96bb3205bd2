# With shareProcessNamespace containers see and signal each other, none is process 1, and each takes its processes along.
pod <<'Y'
restartPolicy: Never
shareProcessNamespace: true
containers:
  - { name: a, image: @IMAGE@, command: [sh, -c, 'echo of a >/mine; setsid sleep 613 & exec sleep 612'] }
  - { name: b, image: @IMAGE@, command: [sleep, '600'] }
Y
in_b() { k exec p -c b -- sh -c "$1"; }
pid_of() { in_b 'ps -o pid,args' | awk -v time="$1" '$2 == "sleep" && $3 == time { print $1 }' | grep .; }
gone() { ! pid_of "$1"; }
ready; eventually pid_of 612; eventually pid_of 613
[ "$(pid_of 612)" != 1 ] && echo "not the first"
in_b "cat /proc/$(pid_of 612)/root/mine; kill $(pid_of 612)"
eventually has "$(of a).state.terminated"; field "$(of a).state.terminated.exitCode"; echo
eventually gone 613; echo "the other has gone too"
exit # The kubelet answers:
not the first
of a
143
the other has gone too
