# The links and modes in a volume of files, with binaryData, dotted keys, an empty value and one key under two paths.
create <<'Y'
{ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "m" }, "data": { "a": "1", ".hidden": "2", "empty": "" }, "binaryData": { "b": "AP8=" } }
Y
k create secret generic s --from-literal=a=1 --from-literal=b=2 >/dev/null
pod <<'Y'
restartPolicy: Never
volumes:
  - { name: m, configMap: { name: m } }
  - { name: s, secret: { secretName: s, defaultMode: 0400, items: [{ key: a, path: x/y/one }, { key: a, path: two, mode: 0666 }] } }
  - { name: e, emptyDir: {} }
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'ls -A /m | sed "s/^\.\.[0-9].*/..TIME/" | xargs; readlink /m/a; readlink /s/x; xxd -p /m/b;
      stat -Lc "%n %a %s" /m/a /m/empty /s/x/y/one /s/two; stat -Lc "%n %a" /m /m/..data /s/x /e; chmod 600 /m/a 2>&1; rm /s/two 2>&1; :']
    volumeMounts: [{ name: m, mountPath: /m }, { name: s, mountPath: /s, readOnly: false }, { name: e, mountPath: /e }]
Y
succeeded; k logs p | LC_ALL=C sort
exit # The kubelet answers:
..TIME ..data .hidden a b empty
..data/a
..data/x
/e 777
/m 777
/m/..data 755
/m/a 644 1
/m/empty 644 0
/s/two 666 1
/s/x 755
/s/x/y/one 400 1
00ff
chmod: /m/a: Read-only file system
rm: can't remove '/s/two': Read-only file system
