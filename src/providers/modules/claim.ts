import type { Health } from "../../exports/host.ts";
import { type Container, inUnits, parseQuantity, type Pod } from "../../exports/kube.ts";
import type { RunEnd } from "../../exports/modules.ts";
import {
  type BizRef,
  type Cause,
  type ContainerFacts,
  type InstallRequest,
  PodRefusedError,
  type ResolvedContainer,
  shortHash,
} from "../../exports/sdk.ts";
import { probesOf } from "./runnable-probes.ts";

/** What one container asks for: its module. */
export interface Claim {
  uid: string;
  namespace: string;
  /** Of its pod, and then in the order of arrival. */
  rank: [createdAt: string, arrival: number];
  request: InstallRequest;
  /** What the pod says of the module, by which a change is told. */
  desiredVersion: string;
  /** Undefined until the base has said which version the image holds. */
  version: string | undefined;
  /** What the base has of this name came from another image, until we have sent an install. */
  isStale: boolean;
  /** Installs since the module last ran for long. */
  attempts: number;
  /** No install is sent before this, by `performance.now`. */
  dueAt: number;
  failure: Cause | undefined;
  /** Of the run that its last failed install began, until the module runs. */
  lastEnd?: RunEnd;
  /** What a Java base said of that install, which is that run's log. */
  answer?: { time: Date; text: string };
  /** The probes that farlet runs for it, and what they say. */
  probing: ReturnType<typeof probesOf>;
  health?: Health;
  /** The time of its module's last event that was passed on. */
  eventsUpTo?: number;
  /** Its variables are not known yet. It keeps a module that runs, and none is installed for it. */
  isUnresolved?: boolean;
  isReported?: boolean;
  /** As last reported, by us or to the API. */
  facts: ContainerFacts | undefined;
}

const idPrefix = "module://";
let arrivals = 0;

export function containerId({ request, version }: Claim): string {
  return `${idPrefix}${request.bizName}:${version}`;
}

/** The version that its container has run, if it has. Koupleless's controller names none in the container's ID. */
export function versionThatRan({ request, facts, version }: Claim): string | undefined {
  return versionInId(request.bizName, facts) ?? (facts?.state.running && version);
}

function versionInId(name: string, facts: ContainerFacts | undefined): string | undefined {
  const prefix = `${idPrefix}${name}:`;
  return facts?.containerID?.startsWith(prefix) ? facts.containerID.slice(prefix.length) : undefined;
}

/** Whether a module on a Node.js base has a version that farlet made. */
export function hasOurVersion({ bizVersion }: BizRef): boolean {
  return /\+[0-9a-f]{12}$/.test(bizVersion);
}

export function versionInEnv({ env = [] }: Pick<Container, "env">): string | undefined {
  return env.findLast(({ name }) => name === "BIZ_VERSION")?.value || undefined;
}

function annotation({ metadata }: Pod, kind: string, { name }: Container): string | undefined {
  return metadata.annotations?.[`${kind}.module.farlet.io/${name}`]?.trim() || undefined;
}

/** A Node.js base takes its versions from us, so each image and setting gets one of its own. */
function nodeRequest(
  pod: Pod,
  container: Container,
  request: InstallRequest,
  resolved: ResolvedContainer,
): InstallRequest {
  const settings = {
    integrity: annotation(pod, "integrity", container),
    webContextPath: annotation(pod, "path", container),
    memoryLimitBytes: inUnits(parseQuantity(container.resources?.limits?.memory ?? "0"), 10n ** 9n) || undefined,
    ...probesOf(container),
  };
  const { env, envFrom, args } = container;
  // A new pod must get the present values of what it refers to, and never another namespace's.
  const owner = (envFrom ?? env?.find(({ valueFrom }) => valueFrom)) ? pod.metadata.uid : pod.metadata.namespace;
  const restartedAt = pod.metadata.annotations?.["kubectl.kubernetes.io/restartedAt"];
  const identity = JSON.stringify([request.bizUrl, settings, env, envFrom, args, owner, restartedAt]);
  return {
    ...request,
    ...settings,
    bizVersion: `${request.bizVersion}+${shortHash(identity, 12)}`,
    namespace: pod.metadata.namespace,
    args: resolved.args,
    envs: Object.fromEntries(resolved.env.map(({ name, value }) => [name, value])),
    installStrategy: "swap",
  };
}

export function checkImage({ name, image = "" }: Container): void {
  if (/^[a-z][a-z0-9+.-]*:(\/|\w+:\/)/i.test(image)) return;
  throw new PodRefusedError(
    `The image of container ${name} must be a module's URL, such as file:///srv/module.js: this node is a base.`,
    "NotAModule",
  );
}

/** What to send for a container. `resolved` is given for a Node.js base, and a Java base gets the three fields alone. */
export function installRequest(pod: Pod, container: Container, resolved?: ResolvedContainer): InstallRequest {
  const bizVersion = annotation(pod, "version", container) ?? versionInEnv(container) ?? "0";
  const request = { bizName: container.name, bizVersion, bizUrl: container.image ?? "" };
  return resolved ? nodeRequest(pod, container, request, resolved) : request;
}

export function desiredVersionOf({ bizVersion, bizUrl }: InstallRequest): string {
  return `${bizVersion} ${bizUrl}`;
}

/** `facts` are the container's last, ours or the API's. They tell whether its image has changed, and what it held. */
export function newClaim(
  pod: Pod,
  container: Container,
  request: InstallRequest,
  facts: ContainerFacts | undefined,
): Claim {
  const isExact = request.installStrategy === "swap";
  const swapped = facts?.image !== undefined && facts.image !== request.bizUrl;
  const annotated = annotation(pod, "version", container);
  const ran = versionInId(container.name, facts);
  // A pod's env cannot change, so it names the version of the first image alone.
  const declared = swapped ? annotated : (ran ?? annotated ?? versionInEnv(container));
  const version = isExact ? request.bizVersion : declared;
  return {
    uid: pod.metadata.uid,
    namespace: pod.metadata.namespace,
    rank: [pod.metadata.creationTimestamp ?? "", ++arrivals],
    desiredVersion: desiredVersionOf(request),
    request: { ...request, bizVersion: version ?? request.bizVersion },
    version,
    isStale: !isExact && (swapped || version === undefined),
    attempts: 0,
    dueAt: 0,
    failure: undefined,
    probing: isExact ? {} : probesOf(container),
    facts,
  };
}

export function newestFirst({ rank: a }: Claim, { rank: b }: Claim): number {
  return a[0] === b[0] ? b[1] - a[1] : a[0] < b[0] ? 1 : -1;
}
