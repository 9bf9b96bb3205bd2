# runAsNonRoot refuses a container that would run as root, by its image or by its own word.
pod <<'Y'
securityContext: { runAsNonRoot: true }
containers:
  - { name: a, image: @IMAGE@, command: [sleep, '600'] }
  - { name: b, image: @IMAGE@, command: [sleep, '600'], securityContext: { runAsUser: 0 } }
  - { name: c, image: @IMAGE@, command: [sleep, '600'], securityContext: { runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } } }
  - { name: d, image: @IMAGE@, command: [sleep, '600'], securityContext: { runAsNonRoot: false } }
Y
for name in a b; do await "$(of $name).state.waiting.reason" CreateContainerConfigError; field "$(of $name).state.waiting.message" | masked; echo; done
await "$(of c).ready" true; await "$(of d).ready" true; k exec p -c c -- grep -E '^(CapEff|NoNewPrivs)' /proc/self/status
exit # The kubelet answers:
container has runAsNonRoot and image will run as root (pod: "p_NS(UID)", container: a)
container's runAsUser breaks non-root policy (pod: "p_NS(UID)", container: b)
CapEff:	0000000000000000
NoNewPrivs:	1
