# With --target, the debugging container sees that container's processes.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '612'] }]
Y
ready; k debug p -q --profile=general --image="$IMAGE" -c d --target=c -- sh -c 'xargs -0 </proc/1/cmdline'
eventually has '.status.ephemeralContainerStatuses[0].state.terminated'; k logs p -c d
exit # The kubelet answers:
sleep 612
