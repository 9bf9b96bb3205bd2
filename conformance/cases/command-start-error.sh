# A program that cannot be started is a StartError with an empty log. One that a shell cannot find is an ordinary exit.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: missing, image: @IMAGE@, command: [no-such-program] }
  - { name: not-executable, image: @IMAGE@, command: [/etc/passwd] }
  - { name: not-on-path, image: @IMAGE@, command: ['true'], env: [{ name: PATH, value: /nowhere }] }
  - { name: in-shell, image: @IMAGE@, command: [sh, -c, 'no-such-program'] }
Y
failed
for name in missing not-executable not-on-path in-shell; do
  echo "$name: $(field "$(of $name).state.terminated['reason','exitCode']") [$(k logs p -c $name)]"
done
field "$(of missing).state.terminated.message" | grep -o 'executable file not found in $PATH'
eventually events Failed; events Failed type | sort -u
exit # The kubelet answers:
missing: StartError 128 []
not-executable: StartError 128 []
not-on-path: StartError 128 []
in-shell: Error 127 [sh: no-such-program: not found]
executable file not found in $PATH
Warning
