# kubectl debug -i talks to its container, and exec reaches one that runs.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '600'] }]
Y
ready; k debug p -q --profile=general --image="$IMAGE" -c stays -- sleep 600
eventually has '.status.ephemeralContainerStatuses[0].state.running'; k exec p -c stays -- echo "exec works"
echo ping | k debug p -qi --profile=general --image="$IMAGE" -c talks -- sh -c 'read line; echo "got $line"' >/dev/null
eventually logged got -c talks; k logs p -c talks
k delete pod p --timeout=60s >/dev/null && echo gone
exit # The kubelet answers:
exec works
got ping
gone
