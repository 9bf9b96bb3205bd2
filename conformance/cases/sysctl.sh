# A safe sysctl is set for all the pod's containers, which share one IPC namespace.
pod <<'Y'
restartPolicy: Never
securityContext: { sysctls: [{ name: kernel/shm_rmid_forced, value: "1" }] }
initContainers: [{ name: i, image: @IMAGE@, command: [touch, /dev/mqueue/queue] }]
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'cat /proc/sys/kernel/shm_rmid_forced; ls /dev/mqueue'] }]
Y
succeeded; k logs p -c c
exit # The kubelet answers:
1
queue
