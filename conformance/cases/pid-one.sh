# The command is process 1 and sees no other container. It is deaf to signals from within, and its end kills the rest.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: a, image: @IMAGE@, command: [sh, -c, 'echo pid $$$$; kill -TERM $$$$; kill -KILL $$$$; echo alive; sleep 2'] }
  - { name: b, image: @IMAGE@, command: [ps, -o, 'pid,comm'] }
  - { name: c, image: @IMAGE@, command: [sh, -c, 'setsid sleep 600 & (sleep 5; echo too late) & echo leaving'] }
  - { name: d, image: @IMAGE@, command: [sh, -c, 'umask; grep -E "^Sig(Blk|Ign)" /proc/self/status | cut -c1-7,17-; cat; echo input ended'] }
  - { name: e, image: @IMAGE@, command: [ls, /proc/self/fd] }
Y
succeeded; k logs p -c a; k logs p -c b | xargs; k logs p -c c; k logs p -c d; k logs p -c e | xargs
exit # The kubelet answers:
pid 1
alive
PID COMMAND 1 ps
leaving
0022
SigBlk:00000000
SigIgn:00000000
input ended
0 1 2 3
