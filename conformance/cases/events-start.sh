# The events of a plain start: their words, their source, and the container that each is about.
pod <<'Y'
restartPolicy: Never
initContainers: [{ name: i, image: @IMAGE@, command: ['true'] }]
containers: [{ name: c, image: @IMAGE@, command: ['true'] }]
Y
succeeded; eventually event_says Started 'container c'
for reason in Created Started; do paste -d' ' <(events $reason involvedObject.fieldPath) <(events $reason) | sort; done
events Pulled | grep present | masked | sort -u; events Started source.component | sort -u
[ "$(events Started source.host | sort -u) $(events Started involvedObject.uid | sort -u)" = "$NODE $(field .metadata.uid)" ] && echo "node and UID match"
events Killing || echo "no Killing"
exit # The kubelet answers:
spec.containers{c} Created container: c
spec.initContainers{i} Created container: i
spec.containers{c} Started container c
spec.initContainers{i} Started container i
Container image "IMAGE" already present on machine
kubelet
node and UID match
no Killing
