# The log keeps odd bytes, empty lines, very long lines and a last line without an end.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: bytes, image: @IMAGE@, command: [printf, 'a\000b\377\376\n\n\033[0m \t\n'] }
  - { name: long, image: @IMAGE@, command: [sh, -c, 'seq 1 40000 | tr -d "\n"; echo; echo after'] }
  - { name: open, image: @IMAGE@, command: [sh, -c, 'printf "one\ntw"; sleep 1; printf o'] }
  - { name: many, image: @IMAGE@, command: [seq, '1', '5000'] }
  - { name: silent, image: @IMAGE@, command: ['true'] }
Y
succeeded; for name in bytes open; do k logs p -c $name | hex; done
k logs p -c long | cmp - <(seq 1 40000 | tr -d '\n'; printf '\nafter\n') && echo "the long line is whole"
echo "stamps on it: $(k logs p -c long --timestamps | grep -o 'T[0-9:]\{8\}' | wc -l)"
k logs p -c many | cmp - <(seq 1 5000) && echo "no line is lost"; k logs p -c many --tail=1
echo "silent: [$(k logs p -c silent)] $?"
exit # The kubelet answers:
61 00 62 ff fe 0a 0a 1b 5b 30 6d 20 09 0a
6f 6e 65 0a 74 77 6f
the long line is whole
stamps on it: 2
no line is lost
5000
silent: [] 0
