# exec fails for a container that has ended or not begun, while the pod runs.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: ended, image: @IMAGE@, command: ['true'] }
  - { name: runs, image: @IMAGE@, command: [sleep, '600'] }
  - { name: waits, image: @IMAGE@, command: ['true'], envFrom: [{ secretRef: { name: absent } }] }
Y
await "$(of ended).state.terminated.reason" Completed; await "$(of runs).ready" true
for name in ended waits; do k exec p -c $name -- echo ran >out 2>err; echo "exit $? [$(cat out)] $(grep -o 'container not found ("[a-z]*")' err)"; done
exit # The kubelet answers:
exit 1 [] container not found ("ended")
exit 1 [] container not found ("waits")
