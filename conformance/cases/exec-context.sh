# exec sees the container's variables, files and processes, gets its arguments as they are, and has no input without -i.
pod <<'Y'
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '601'], env: [{ name: A, value: other }] }
  - { name: b, image: @IMAGE@, command: [sh, -c, 'echo mine >/f; export A=changed; cd /bin; exec sleep 602'], env: [{ name: A, value: "x  y" }, { name: a.b, value: c }] }
Y
ready; eventually k exec p -c b -- test -e /f
k exec p -c b -- sh -c 'echo "$A|$HOME|$PATH|$HOSTNAME|$PWD|${TERM-no terminal}"; cat /f; xargs -0 </proc/1/cmdline; umask'
k exec p -c b -- env | grep '^a\.b'; k exec p -c a -- ls /f 2>&1
k exec p -c b -- printf '[%s]' '' ' ' '$(A)' '$A' '*' 'a&b=c+d%20' $'x\ny' -- ż; echo
echo ignored | k exec p -c b -- sh -c 'cat; test -t 0 || echo "no input"'
exit # The kubelet answers:
x  y|/root|/bin|p|/|no terminal
mine
sleep 602
0022
a.b=c
ls: /f: No such file or directory
command terminated with exit code 1
[][ ][$(A)][$A][*][a&b=c+d%20][x
y][--][ż]
no input
