# logs -f ends with the run that it follows, and --previous stays with the run before the present one.
pod <<'Y'
volumes: [{ name: v, emptyDir: {} }]
containers:
  - name: c
    image: @IMAGE@
    command: [sh, -c, 'echo >>/v/n; echo run $(wc -l </v/n); until [ -e /tmp/end ]; do sleep 0.2; done; sleep 1; echo end']
    volumeMounts: [{ name: v, mountPath: /v }]
Y
ready; k logs -f p >log & eventually grep -q run log
k exec p -- touch /tmp/end; wait $!; echo "exit $?"; cat log
await $C.restartCount 1; eventually logged 'run 2'; k logs p; k logs -f p --previous
exit # The kubelet answers:
exit 0
run 1
end
run 2
run 1
end
