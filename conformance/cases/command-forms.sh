# args alone replace the image's command, neither runs it, a relative program is found from workingDir, and odd arguments survive.
pod <<'Y'
restartPolicy: Never
containers:
  - { name: args-only, image: @IMAGE@, args: [echo, from, args] }
  - { name: neither, image: @IMAGE@ }
  - { name: relative, image: @IMAGE@, workingDir: /bin, command: [./echo, relative] }
  - { name: odd, image: @IMAGE@, command: [printf, '[%s]'], args: ['', ' ', '*', '--help', "a\nb", '"', "'", '\', '`id`', '~', 'a=b', 'ż'] }
Y
succeeded; for name in args-only neither relative odd; do echo "$name: $(k logs p -c $name)"; done
exit # The kubelet answers:
args-only: from args
neither: 
relative: relative
odd: [][ ][*][--help][a
b]["]['][\][`id`][~][a=b][ż]
