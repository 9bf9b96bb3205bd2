providers:
  - type: ./timer-provider.js
    node: timers
    taints: []
