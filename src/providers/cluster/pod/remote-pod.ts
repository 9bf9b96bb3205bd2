/** The pod that is sent out. Every field is kept, known or not, but for those about placement and identity. */
import { hostOf } from "../../../kube/dial.ts";
import { shortHash } from "../../../kube/names.ts";
import type { Container, Pod, PodSpec, Volume } from "../../../kube/types.ts";
import { homeNamespace, homeUid, originLabel, prefix, rootCaName } from "../keys.ts";
import type { ClusterOptions } from "../options.ts";
import { homeFiles, homeVariable } from "./downward.ts";
import { placement } from "./placement.ts";
import { withSources, type SourceKind } from "./references.ts";

export interface Destination {
  namespace: string;
  origin: string;
  options: Pick<ClusterOptions, "remoteNodeSelector" | "remoteTolerations">;
  hostIP: string;
  /** Where the pod's tokens are good. */
  homeServer: URL;
}

type Projection = NonNullable<NonNullable<Volume["projected"]>["sources"]>[number];
export type TokenProjection = NonNullable<Projection["serviceAccountToken"]>;

export function copyName(kind: SourceKind, name: string, origin: string): string {
  return kind === "ConfigMap" && name === rootCaName ? `kube-root-ca.${origin}.crt` : name;
}

export function tokenSecretName(uid: string): string {
  return `farlet-tokens-${uid}`;
}

export function tokenKey({ audience, expirationSeconds }: TokenProjection): string {
  return `token-${shortHash(JSON.stringify([audience, expirationSeconds]))}`;
}

export function tokensOf({ volumes = [] }: PodSpec): TokenProjection[] {
  return volumes
    .flatMap(({ projected }) => projected?.sources ?? [])
    .flatMap((source) => source.serviceAccountToken ?? []);
}

function withHomeTokens(volume: Volume, uid: string): Volume {
  const sources = volume.projected?.sources?.map(({ serviceAccountToken: token, ...source }): Projection =>
    token ? { secret: { name: tokenSecretName(uid), items: [{ key: tokenKey(token), path: token.path }] } } : source,
  );
  return sources ? { ...volume, projected: { ...volume.projected, sources } } : volume;
}

/** Without these two variables a client would show its token from home to the remote API server. */
function remoteContainer(container: Container, pod: Pod, { hostIP, homeServer }: Destination): Container {
  const own = (container.env ?? []).map((variable) => homeVariable(variable, pod, hostIP));
  const server = [
    { name: "KUBERNETES_SERVICE_HOST", value: hostOf(homeServer) },
    { name: "KUBERNETES_SERVICE_PORT", value: homeServer.port || "443" },
  ];
  return { ...container, env: [...server.filter(({ name }) => !own.some((one) => one.name === name)), ...own] };
}

function withoutOurKeys(map: Record<string, string> = {}): Record<string, string> {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !key.startsWith(prefix)));
}

/** It has no UID yet, and its claims still have their names from home. */
export function remotePod(pod: Pod, destination: Destination): Pod {
  const { namespace, origin, options } = destination;
  const { name, uid, labels, annotations } = pod.metadata;
  const spec = withSources(pod.spec, (kind, source) => copyName(kind, source, origin));
  const [volumes, carried] = homeFiles(spec.volumes, pod);
  const translate = (container: Container): Container => remoteContainer(container, pod, destination);
  return {
    metadata: {
      name,
      namespace,
      uid: "",
      labels: { ...withoutOurKeys(labels), [originLabel]: origin },
      annotations: {
        ...withoutOurKeys(annotations),
        ...carried,
        [homeUid]: uid,
        [homeNamespace]: pod.metadata.namespace,
      },
    },
    spec: {
      ...spec,
      ...placement(options),
      serviceAccount: undefined,
      serviceAccountName: undefined,
      automountServiceAccountToken: false,
      volumes: volumes?.map((volume) => withHomeTokens(volume, uid)),
      initContainers: spec.initContainers?.map(translate),
      containers: spec.containers.map(translate),
      ephemeralContainers: spec.ephemeralContainers?.map(translate),
    },
  };
}
