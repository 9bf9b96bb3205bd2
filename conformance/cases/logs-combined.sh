# Options in combination, and at their limits.
pod <<'Y'
restartPolicy: Never
containers: [{ name: a, image: @IMAGE@, command: [printf, 'one\ntwo\nthree\nopen'] }, { name: b, image: @IMAGE@, command: [echo, other] }]
Y
succeeded
for options in --tail=1 --tail=99 '--tail=2 --limit-bytes=5' '-f --tail=2' '-f --limit-bytes=6' --since=1h --since-time=2999-01-01T00:00:00Z; do
  echo "$options: [$(k logs p -c a $options 2>&1 | tr '\n' '|')]"
done
echo "with stamps: $(k logs p -c a --timestamps --limit-bytes=10 | tr 0-9 N)"
sleep 2; echo "--since=1s: [$(k logs p -c a --since=1s)]"
k logs p --all-containers --prefix --tail=1 | grep -o '.pod/p/b.*r'; k logs p -c a --previous 2>&1
exit # The kubelet answers:
--tail=1: [open]
--tail=99: [one|two|three|open]
--tail=2 --limit-bytes=5: [three]
-f --tail=2: [three|open]
-f --limit-bytes=6: [one|tw]
--since=1h: [one|two|three|open]
--since-time=2999-01-01T00:00:00Z: []
with stamps: NNNN-NN-NN
--since=1s: []
[pod/p/b] other
Error from server (BadRequest): previous terminated container "a" in pod "p" not found
