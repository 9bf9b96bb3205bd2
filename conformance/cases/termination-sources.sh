# The message comes from a path of the pod's choice, also after success. The log stands in only for a failure without one.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: custom, image: @IMAGE@, terminationMessagePath: /new/folder/why, command: [sh, -c, 'printf " two\nlines\n" >/new/folder/why'] }
  - { name: no-fallback, image: @IMAGE@, command: [sh, -c, 'echo log; exit 1'] }
  - { name: fallback, image: @IMAGE@, terminationMessagePolicy: FallbackToLogsOnError, command: [sh, -c, 'echo out; sleep 1; echo err >&2; exit 1'] }
  - { name: success, image: @IMAGE@, terminationMessagePolicy: FallbackToLogsOnError, command: [echo, log] }
  - { name: both, image: @IMAGE@, terminationMessagePolicy: FallbackToLogsOnError, command: [sh, -c, 'echo log; printf file >/dev/termination-log; exit 1'] }
Y
failed; for name in custom no-fallback fallback success both; do echo -n "$name: ["; field "$(of $name).state.terminated.message"; echo ']'; done
exit # The kubelet answers:
custom: [ two
lines
]
no-fallback: []
fallback: [out
err
]
success: []
both: [file]
