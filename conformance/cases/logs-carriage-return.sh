# A carriage return is dropped just before a line feed, and kept anywhere else.
pod <<'Y'
restartPolicy: Never
containers: [{ name: c, image: @IMAGE@, command: [printf, 'a\r\nb\rc\nd\r\r\n\r\ne\r'] }]
Y
succeeded; k logs p | hex
exit # The kubelet answers:
61 0a 62 0d 63 0a 64 0d 0a 0a 65 0d
