# A hostPort leads from the node's address to another port of the container, and is free for the next pod when its pod is gone.
idle client 'hostNetwork: true'
for name in first second; do
  web $name 80 '' 'hostPort: @PORT@'; all_ready client $name
  answer ask client "$(POD=$name field .status.hostIP):$PORT" | sed 's/ sees .*//'
  k delete pod $name >/dev/null
done
exit # The kubelet answers:
first
second
