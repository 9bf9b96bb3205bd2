// KWOK's stages for pods. Its own fast ones write half a status, no event, and nothing before they delete.

const conditions = (status: Record<string, boolean>) =>
  Object.entries(status)
    .map(
      ([type, isMet]) =>
        `- { type: ${type}, status: "${isMet ? "True" : "False"}", observedGeneration: 1, lastTransitionTime: "{{ $now }}" }`,
    )
    .join("\n");

const status = (isRunning: boolean, state: string) => `{{ $now := Now }}{{ $uid := .metadata.uid }}
phase: ${isRunning ? "Running" : "Succeeded"}
observedGeneration: 1
conditions:
${conditions({ PodReadyToStartContainers: isRunning, Initialized: true, Ready: isRunning, ContainersReady: isRunning, PodScheduled: true })}
containerStatuses:{{ range .spec.containers }}
- name: {{ .name }}
  image: {{ .image }}
  imageID: kwok://{{ .image }}
  containerID: kwok://{{ $uid }}-{{ .name }}-0
  ready: ${isRunning}
  started: ${isRunning}
  state: ${state}
  resources: { requests: { cpu: {{ .resources.requests.cpu }}, memory: {{ .resources.requests.memory }} }, limits: { memory: {{ .resources.limits.memory }} } }
  allocatedResources: { cpu: {{ .resources.requests.cpu }}, memory: {{ .resources.requests.memory }} }
  volumeMounts:{{ range .volumeMounts }}
  - { name: {{ .name }}, mountPath: {{ .mountPath }}{{ if .readOnly }}, readOnly: true, recursiveReadOnly: Disabled{{ end }} }{{ end }}{{ end }}
`;

const running = `${status(true, '{ running: { startedAt: "{{ $now }}" } }')}
startTime: "{{ $now }}"
hostIP: 127.0.0.1
hostIPs: [{ ip: 127.0.0.1 }]
{{ $ip := index (PodIPsWith .spec.nodeName false $uid .metadata.name .metadata.namespace) 0 }}
podIP: {{ $ip }}
podIPs: [{ ip: {{ $ip }} }]
`;
const ended = status(false, '{ terminated: { exitCode: 0, reason: Completed, finishedAt: "{{ $now }}" } }');

function stage(name: string, matchExpressions: object[], steps: object[]) {
  const spec = { resourceRef: { apiGroup: "v1", kind: "Pod" }, selector: { matchExpressions }, steps };
  return { apiVersion: "kwok.x-k8s.io/v1alpha1", kind: "Stage", metadata: { name }, spec };
}

/** A step cannot loop over containers, so pods of one and of two have their own stages. */
export function kwokStages(hasEvents: boolean) {
  const write = (template: string) => ({ patch: { subresource: "status", root: "status", template } });
  const has = (key: string, isThere: boolean) => ({ key, operator: isThere ? "Exists" : "DoesNotExist" });
  const inPhase = (phase: string) => ({ key: ".status.phase", operator: "In", values: [phase] });
  return [["main"], ["main", "proxy"]].flatMap((containers) => {
    const events = (reason: string, verb: string) =>
      (hasEvents ? containers : []).map((name) => ({
        event: { type: "Normal", reason, message: `${verb} container ${name}` },
      }));
    const ofSize = has(".spec.containers[1].name", containers.length > 1);
    return [
      stage(
        `start-${containers.length}`,
        [ofSize, has(".metadata.deletionTimestamp", false), inPhase("Pending")],
        [...events("Started", "Started"), write(running)],
      ),
      stage(
        `stop-${containers.length}`,
        [ofSize, has(".metadata.deletionTimestamp", true), inPhase("Running")],
        [...events("Killing", "Stopping"), write(ended), { delete: true }],
      ),
    ];
  });
}
