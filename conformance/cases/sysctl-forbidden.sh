# A pod with a sysctl that is not among the safe ones is rejected.
pod <<'Y'
restartPolicy: Never
securityContext: { sysctls: [{ name: kernel.msgmax, value: "65536" }] }
containers: [{ name: c, image: @IMAGE@, command: [echo, ran] }]
Y
failed; show .status.reason .status.message
exit # The kubelet answers:
reason: SysctlForbidden
message: Pod was rejected: forbidden sysctl: "kernel.msgmax" not allowlisted
