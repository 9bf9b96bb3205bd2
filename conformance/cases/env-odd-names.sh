# Names that no shell accepts arrive all the same, and so do names that mean something to a shell or a loader.
pod <<'Y'
restartPolicy: Never
containers:
  - name: c
    image: @IMAGE@
    command: [/bin/env]
    env:
      - { name: my.dotted-name, value: v-1 }
      - { name: 1st, value: v-2 }
      - { name: 'with space', value: v-3 }
      - { name: 'a$b;c*', value: v-4 }
      - { name: '-i', value: v-5 }
      - { name: IFS, value: v-6 }
      - { name: PS1, value: v-7 }
      - { name: PWD, value: v-8 }
      - { name: HOME, value: v-9 }
      - { name: LD_LIBRARY_PATH, value: v-10 }
      - { name: PATH, value: v-11 }
      - { name: HOSTNAME, value: v-12 }
      - { name: UID, value: v-13 }
      - { name: OPTIND, value: v-14 }
      - { name: LANG, value: v-15 }
      - { name: _, value: v-16 }
Y
succeeded; k logs p | grep =v- | LC_ALL=C sort
exit # The kubelet answers:
-i=v-5
1st=v-2
HOME=v-9
HOSTNAME=v-12
IFS=v-6
LANG=v-15
LD_LIBRARY_PATH=v-10
OPTIND=v-14
PATH=v-11
PS1=v-7
PWD=v-8
UID=v-13
_=v-16
a$b;c*=v-4
my.dotted-name=v-1
with space=v-3
