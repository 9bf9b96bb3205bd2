# kubectl run -i --rm carries the input to its end, and returns the output and the exit code.
overrides="{ \"spec\": { \"nodeSelector\": { \"kubernetes.io/hostname\": \"$NODE\" }, \"tolerations\": [{ \"operator\": \"Exists\" }] } }"
mkfifo input; exec 3<>input
k run p -qi --rm --restart=Never --image="$IMAGE" --overrides="$overrides" --command -- sh -c 'tee /tmp/got | tr a-z A-Z; sleep 1; exit 4' <input >out 2>/dev/null 3>&- &
printf 'one\ntwo\n' >&3; eventually k exec p -- grep -q two /tmp/got; exec 3>&-
wait $!; echo "exit $?"; cat out; k get pods -o name
exit # The kubelet answers:
exit 4
ONE
TWO
