# A name that is no reference, and an absent image that may not be pulled.
pod <<'Y'
containers:
  - { name: a, image: 'Not A/Name', command: ['true'] }
  - { name: b, image: @IMAGE@-absent, imagePullPolicy: Never, command: ['true'] }
Y
await "$(of a).state.waiting.reason" InvalidImageName; await "$(of b).state.waiting.reason" ErrImageNeverPull
field "$(of a).state.waiting.message" | cut -d: -f1; field "$(of b).state.waiting.message" | masked; echo
show .status.phase '.status.containerStatuses[*].'{imageID,started}; field "$(of b).image" | masked; echo
for reason in InspectFailed ErrImageNeverPull; do eventually events $reason; echo "$reason $(events $reason type | sort -u)"; done
k logs p -c a 2>&1; k logs p -c b 2>&1
exit # The kubelet answers:
Failed to apply default image tag "Not A/Name"
Container image "IMAGE-absent" is not present with pull policy of Never
phase: Pending
containerStatuses[*].imageID:  
containerStatuses[*].started: false false
IMAGE-absent
InspectFailed Warning
ErrImageNeverPull Warning
Error from server (BadRequest): container "a" in pod "p" is waiting to start: InvalidImageName
Error from server (BadRequest): container "b" in pod "p" is waiting to start: ErrImageNeverPull
