# A message is the file's last 4096 bytes, or the log's last 80 lines and at most 2048 bytes.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: file, image: @IMAGE@, command: [sh, -c, 'seq 1000 3000 >/dev/termination-log'] }
  - { name: lines, image: @IMAGE@, terminationMessagePolicy: FallbackToLogsOnError, command: [sh, -c, 'seq 1 200; exit 1'] }
  - { name: bytes, image: @IMAGE@, terminationMessagePolicy: FallbackToLogsOnError, command: [sh, -c, 'seq 1000 3000 | xargs; exit 1'] }
Y
failed
for name in file lines bytes; do
  field "$(of $name).state.terminated.message" >message; echo "$name: $(wc -c <message) bytes, $(head -c 12 message | xargs) to $(tail -c 5 message | xargs)"
done
exit # The kubelet answers:
file: 4096 bytes, 2182 2183 2 to 3000
lines: 320 bytes, 121 122 123 to 200
bytes: 2048 bytes, 91 2592 2593 to 3000
