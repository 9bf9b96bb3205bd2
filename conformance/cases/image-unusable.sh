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
