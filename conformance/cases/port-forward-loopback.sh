# port-forward reaches a server that listens on loopback alone, with several large answers at once.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'seq 1 200000 >/tmp/big; httpd -p 127.0.0.1:@PORT@ -h /tmp; echo up; sleep 600'] }]
Y
ready; eventually logged up; kubectl -n "$NS" port-forward --address 127.0.0.1 p :$PORT >out & eventually grep -q Forwarding out
at=$(grep -om1 '127.0.0.1:[0-9]*' out)
seq 1 5 | xargs -P5 -I{} curl -s --noproxy '*' -o got{} "http://$at/big"
for file in got*; do seq 1 200000 | cmp - $file && echo identical; done
exit # The kubelet answers:
identical
identical
identical
identical
identical
