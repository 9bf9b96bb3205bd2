# An exec probe has the container's variables and folder, and $(NAME) expands in it. Its output is not in the log.
pod <<'Y'
containers:
  - name: c
    image: @IMAGE@
    command: [sleep, '600']
    workingDir: /tmp
    env: [{ name: A, value: one }, { name: NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
    readinessProbe: { exec: { command: [sh, -c, 'echo "$A $NAME $PWD [$0] [$1] [$2]" | tee new; mv new seen', '$(A)', '$(NAME)', '$$(A)'] }, periodSeconds: 1, timeoutSeconds: 10 }
    lifecycle: { postStart: { exec: { command: [sh, -c, 'echo "$A $NAME $PWD [$0]" | tee hook', '$(A)'] } } }
Y
ready; k exec p -- cat seen hook; echo "log: [$(k logs p)]"
exit # The kubelet answers:
one p /tmp [one] [] [$(A)]
one p /tmp [$(A)]
log: []
