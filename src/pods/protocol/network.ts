/**
 * What a pod's spec says of its network, and the addresses that farlet, hubs and supervisors agree on. All of them
 * outlive upgrades of one another, so these addresses never change.
 */

/** Where a pod's default route leads, and where it asks for names. No Service can have a link-local endpoint. */
export const routerAddress = "169.254.213.1";
/** The hub as a job reaches it, beyond its own router. */
export const hubAddress = "169.254.213.2";
/** slirp4netns's network. `host` stands for the host's loopback, and `resolver` for its first name server. */
export const uplinkNetwork = { range: "169.254.214.0/24", host: "169.254.214.2", resolver: "169.254.214.3" };

export const clusterDomain = "cluster.local";

export interface PodNetworkSpec {
  address: string;
  /** The range that it came from. */
  range: string;
  /** Rises with each address that is given out, so the later of two specs with one address is known. */
  serial: number;
  hostPorts: HostPort[];
  /** For a pod on the hub's host: the folder with the hub's socket. */
  hub?: string;
  /** For a pod on any other. */
  tunnel?: TunnelSpec;
}

export interface HostPort {
  protocol: "tcp" | "udp";
  hostIP: string;
  hostPort: number;
  containerPort: number;
}

export interface TunnelSpec {
  /** The pod's own. Keys are in hex. */
  privateKey: string;
  publicKey: string;
  hub: {
    publicKey: string;
    /** Any of them may be the one that the pod's host reaches. */
    addresses: string[];
    port: number;
    /** `networkIdentity` of its host. */
    host: string;
  };
  /** The ranges of pods and Services, which lie beyond the tunnel. */
  routes: string[];
  /** Where the entry's jobs offer each other direct paths, and the ranges of its pods. */
  direct: { folder: string; ranges: string[] };
  programs: Record<"slirp4netns" | "wireguard-go" | "nft" | "dnsmasq", string>;
}

/** What the supervisor makes a pod's resolv.conf from, together with that of its own host. */
export interface ResolverSpec {
  /** Whose name servers it asks, beside its own. */
  asks: "cluster" | "host" | "nobody";
  /** They come before the host's. */
  firstSearches: string[];
  /** These three are the pod's `dnsConfig`. */
  nameservers: string[];
  searches: string[];
  options: string[];
}

/** The reason on a container that waits for its pod's network. */
export const networkNotReady = "NetworkNotReady";

export const hostNetworkAdvice = `To run pods on their host's network instead, set "network: host"`;
