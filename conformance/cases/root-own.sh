# Each container writes to a root of its own, even over the image's files. /dev/shm and localhost are the pod's.
pod <<'Y'
containers:
  - name: a
    image: @IMAGE@
    command: [sh, -c, 'rm /bin/vi; echo changed >/etc/passwd; mkdir -p /new /root/d; mv /var/www /var/moved; echo shared >/dev/shm/f; echo page >/tmp/index.html;
      head -c 80000000 /dev/zero >/tmp/big && httpd -p @PORT@ -h /tmp && echo up; sleep 600']
  - { name: b, image: @IMAGE@, command: [sleep, '600'] }
Y
ready; eventually logged up -c a; k logs p -c a
k exec p -c b -- sh -c 'ls -d /bin/vi /var/www /new 2>/dev/null; head -c 5 /etc/passwd; echo; ls -A /tmp /root; cat /dev/shm/f; stat -c %a /tmp'
k exec p -c b -- wget -qO- "http://127.0.0.1:$PORT/"
exit # The kubelet answers:
up
/bin/vi
/var/www
root:
/root:

/tmp:
shared
1777
page
