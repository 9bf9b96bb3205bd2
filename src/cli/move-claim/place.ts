/** Where a claim's data is or goes, and which nodes can reach it there. */

import type { Config } from "../../config/config.ts";
import { selectsNode } from "../../kube/api/node-selector.ts";
import { defaultClassAnnotation, nodeCondition, providerLabel } from "../../kube/api/nodes.ts";
import type { Node, NodeSelector, PersistentVolume, StorageClass } from "../../kube/api/types.ts";
import { provisionerOf } from "../../providers/cluster/copies/volume-objects.ts";
import { originOf } from "../../providers/cluster/keys.ts";
import { cluster } from "../../providers/cluster/provider.ts";

export interface Place {
  /** The `cluster` node that it is behind, or undefined at home. */
  remote: string | undefined;
  /** Those that can run a pod there. */
  nodes: Node[];
}

const providerTaint = "virtual-kubelet.io/provider";
/** Beside real nodes, those of these providers mount volumes at home. */
const withVolumes = new Set([undefined, "local", "slurm"]);

export function describePlace({ remote }: Place): string {
  return remote ? `behind the node ${remote}` : "at home";
}

function isRemoteDriver(name = ""): boolean {
  return name.endsWith(provisionerOf(""));
}

/** The lower, the sooner a pod should go there. */
function rankOf({ metadata, spec }: Node): number {
  const taints = (spec?.taints ?? []).filter(({ effect }) => effect !== "PreferNoSchedule");
  if (spec?.unschedulable || taints.some(({ key }) => key !== providerTaint)) return 3;
  return metadata?.labels?.[providerLabel] === "slurm" ? 2 : Math.min(1, taints.length);
}

/** The best of the place's nodes that `selector` admits. Throws if there is none. */
export function nodesFor(place: Place, selector: NodeSelector | undefined, what: string): Node[] {
  const able = place.nodes.filter((node) => !selector || selectsNode(selector, node));
  if (able.length === 0) throw new Error(`no node that is Ready can mount ${what} ${describePlace(place)}`);
  const best = Math.min(...able.map(rankOf));
  return able.filter((node) => rankOf(node) === best);
}

/** A folder of a host that does not say which, where there are several. */
export function isOnUnknownNode({ spec }: PersistentVolume, { nodes }: Place): boolean {
  const real = nodes.filter(({ metadata }) => !metadata?.labels?.[providerLabel]);
  return spec?.hostPath !== undefined && !spec.nodeAffinity?.required && real.length > 1;
}

export function topologyOf({ allowedTopologies = [] }: StorageClass): NodeSelector | undefined {
  const nodeSelectorTerms = allowedTopologies.map(({ matchLabelExpressions = [] }) => ({
    matchExpressions: matchLabelExpressions.map(({ key, values }) => ({ key, operator: "In", values })),
  }));
  return nodeSelectorTerms.length > 0 ? { nodeSelectorTerms } : undefined;
}

export class Places {
  /** By provisioner: its node. */
  readonly #remotes: Map<string, string>;
  readonly #nodes: Node[];
  readonly #config: Config;

  constructor(config: Config, clusterId: string, nodes: Node[]) {
    const entries = config.providers.filter(({ provider }) => provider === cluster);
    this.#remotes = new Map(entries.map(({ node }) => [provisionerOf(originOf(clusterId, node)), node]));
    [this.#nodes, this.#config] = [nodes, config];
  }

  of({ metadata, spec }: PersistentVolume): Place {
    const driver = spec?.csi?.driver ?? "";
    if (isRemoteDriver(driver) && !this.#remotes.has(driver))
      throw new Error(`the volume ${metadata?.name} is behind a node that the configuration does not have`);
    return this.#at(this.#remotes.get(driver));
  }

  /** `name` is `home` or a node's. Without a node's name, nodes that are cordoned or set apart take no new volume. */
  named(name: string): Place {
    const remotes = [...this.#remotes.values()];
    if (remotes.includes(name)) return this.#at(name);
    const home = this.#at(undefined);
    if (name === "home") return { ...home, nodes: home.nodes.filter((node) => rankOf(node) < 3) };
    if (!this.#nodes.some(({ metadata }) => metadata?.name === name))
      throw new Error(
        `--to must be ${["home", ...remotes].join(", ")} or a node at home, and there is no node ${name}`,
      );
    return { ...home, nodes: home.nodes.filter(({ metadata }) => metadata?.name === name) };
  }

  /** The class of that name, or the place's default. Throws unless it makes its volumes there. */
  classAt(place: Place, classes: StorageClass[], name: string | undefined): StorageClass {
    const there = classes.filter(({ provisioner }) =>
      place.remote ? this.#remotes.get(provisioner) === place.remote : !isRemoteDriver(provisioner),
    );
    const isDefault = ({ metadata }: StorageClass): boolean =>
      metadata?.annotations?.["storageclass.kubernetes.io/is-default-class"] === "true";
    const usual = place.remote
      ? this.#nodes.find(({ metadata }) => metadata?.name === place.remote)?.metadata?.annotations?.[
          defaultClassAnnotation
        ]
      : (there.find(isDefault)?.metadata?.name ?? this.#config.storage?.className);
    const found = there.find(({ metadata }) => metadata?.name === (name ?? usual));
    if (found) return found;
    const choice =
      there.length > 0
        ? `give --class one of ${there.map(({ metadata }) => metadata?.name).join(", ")}`
        : "it has none";
    throw new Error(
      `there is no ${name ? `StorageClass ${name}` : "default StorageClass"} ${describePlace(place)}: ${choice}`,
    );
  }

  #at(remote: string | undefined): Place {
    const isThere = ({ metadata }: Node): boolean =>
      remote ? metadata?.name === remote : withVolumes.has(metadata?.labels?.[providerLabel]);
    return {
      remote,
      nodes: this.#nodes.filter((node) => isThere(node) && nodeCondition(node, "Ready")?.status === "True"),
    };
  }
}
