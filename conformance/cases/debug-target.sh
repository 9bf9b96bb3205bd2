# With --target, the debugging container sees that container's processes, and through them its files.
pod <<'Y'
containers: [{ name: c, image: @IMAGE@, command: [sleep, '612'] }]
Y
ready; k exec p -- sh -c 'echo of the target >/mine'; k debug p -q --profile=general --image="$IMAGE" -c d --target=c -- sh -c 'xargs -0 </proc/1/cmdline; cat /proc/1/root/mine /mine 2>&1'
eventually has '.status.ephemeralContainerStatuses[0].state.terminated'; k logs p -c d
exit # The kubelet answers:
sleep 612
of the target
cat: can't open '/mine': No such file or directory
