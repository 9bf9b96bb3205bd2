# Some of the kernel's files are masked.
pod <<'Y'
restartPolicy: Never
containers: [{ name: c, image: @IMAGE@, command: [sh, -c, 'cat /proc/keys /proc/timer_list /proc/kcore 2>/dev/null | wc -c; ls /sys/firmware /proc/acpi 2>/dev/null | grep -c "^[a-z]"; true'] }]
Y
succeeded; k logs p
exit # The kubelet answers:
0
0
