#!/bin/sh
# Writes the state of wg0 into a TunnelEndpoint. Run it from a timer on the home gateway, with kubectl pointing home.
set -eu
name=${1:?usage: tunnel-state.sh NODE}

# WireGuard shakes hands every two minutes, and drops a session after three.
last=$(wg show wg0 latest-handshakes | cut -f2)
if [ -z "$last" ]; then
  status='"state": "Error", "message": "the gateway has no link wg0 with a peer"'
elif [ $(($(date +%s) - last)) -gt 180 ]; then
  status='"state": "Connecting", "message": "the other gateway does not answer"'
else
  status='"state": "Connected", "message": null'
fi
kubectl patch tunnelendpoint "$name" --subresource status --type merge -p "{ \"status\": { $status } }"
