# RuntimeDefault keeps a container, and an exec in it, from making namespaces. One without a profile may.
pod <<'Y'
containers:
  - { name: a, image: @IMAGE@, securityContext: { seccompProfile: { type: RuntimeDefault } }, command: [sh, -c, 'unshare -U true 2>&1; echo done; sleep 600'] }
  - { name: b, image: @IMAGE@, command: [sh, -c, 'unshare -U true 2>&1; echo done; sleep 600'] }
Y
ready; for name in a b; do eventually logged done -c $name; k logs p -c $name; k exec p -c $name -- sh -c 'unshare -U true 2>/dev/null; echo "exec: $?"'; done
exit # The kubelet answers:
unshare: unshare(0x10000000): Operation not permitted
done
exec: 1
done
exec: 0
