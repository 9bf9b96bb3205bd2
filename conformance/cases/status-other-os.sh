# A pod for another operating system is rejected, and none of it runs.
pod <<'Y'
os: { name: windows }
containers: [{ name: c, image: @IMAGE@, command: [echo, ran] }]
Y
failed; show .status.reason .status.message; eventually events PodOSNotSupported; events PodOSNotSupported type
exit # The kubelet answers:
reason: PodOSNotSupported
message: Pod was rejected: Failed to admit pod as the OS field doesn't match node OS
Warning
