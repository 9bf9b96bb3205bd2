# kubectl cp moves a folder with odd names and modes into one container's own root, and out again.
pod <<'Y'
containers: [{ name: a, image: @IMAGE@, command: [sleep, '600'] }, { name: b, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; mkdir -p 'sent/sub folder'; echo one >'sent/sub folder/ż $x'; : >sent/empty; printf '#!/bin/sh\necho ran\n' >sent/program; chmod 755 sent/program
k cp --no-preserve -c b sent p:/tmp/in; k exec p -c b -- /tmp/in/program; k exec p -c a -- ls /tmp
k cp -c b p:/tmp/in received >/dev/null; diff -r sent received && echo identical
exit # The kubelet answers:
ran
identical
