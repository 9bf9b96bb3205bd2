# The imageID is a reference by digest that can be run, and a present image needs no pull.
pod <<'Y'
restartPolicy: Never
containers: [{ name: c, image: @IMAGE@, imagePullPolicy: Always, command: ['true'] }]
Y
succeeded; id=$(field $C.imageID); eventually events Pulled
field $C.image | masked; echo; sed -E "s|^${IMAGE%:*}@sha256:[0-9a-f]{64}$|REPOSITORY@DIGEST|" <<<"$id"
{ events Pulling; events Pulled | sed 's/ in .*//'; } | masked; k delete pod p >/dev/null
pod <<Y
restartPolicy: Never
containers:
  - { name: a, image: '$id', command: ['true'] }
  - { name: b, image: '$IMAGE-ignored@${id#*@}', command: ['true'] }
  - { name: c, image: @IMAGE@, imagePullPolicy: Never, command: ['true'] }
Y
succeeded; [ "$(field '.status.containerStatuses[*].imageID')" = "$id $id $id" ] && echo "the same imageID"
exit # The kubelet answers:
IMAGE
REPOSITORY@DIGEST
Pulling image "IMAGE"
Successfully pulled image "IMAGE"
the same imageID
