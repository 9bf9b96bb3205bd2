import { dirname, join } from "node:path";
import { hostOf } from "../../host/dial.ts";
import { readIfExists, writeFileAtomic } from "../../host/files.ts";
import { httpCheck } from "../../probes/http.ts";
import { relays, type HubConfig } from "../protocol/hub.ts";
import { clusterDomain, hubAddress, routerAddress, uplinkNetwork } from "../protocol/network.ts";
import { CLONE_NEWNS, MS_BIND } from "../supervisor/launcher/linux.ts";
import { Helper, type HelperPlace, type HelperPlan } from "../supervisor/network/helper.ts";
import { hostNameServers, hostResolverFile, resolverFile } from "../supervisor/network/resolver.ts";
import type { Router } from "../supervisor/network/router.ts";
import { behindUplink, contextName, kubeconfigOf, tokenFile } from "./api-access.ts";

/** They run in the router's namespace, and so keep it alive. */
export const serviceHelpers = ["kube-proxy", "coredns"] as const;

/** On the router's own loopback. */
const healthPorts = { "kube-proxy": 10256, coredns: 8181 };

function proxySettings(node: string): string {
  return JSON.stringify({
    apiVersion: "kubeproxy.config.k8s.io/v1alpha1",
    kind: "KubeProxyConfiguration",
    mode: "nftables",
    hostnameOverride: node,
    clientConnection: { kubeconfig: "kubeconfig" },
    healthzBindAddress: `127.0.0.1:${healthPorts["kube-proxy"]}`,
    metricsBindAddress: "127.0.0.1:10249",
    // These would be the whole host's.
    conntrack: { maxPerCore: 0, min: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" },
    oomScoreAdj: 0,
    // With the usual second, a rollout sends requests to pods that have ended.
    nftables: { minSyncPeriod: "50ms" },
  });
}

/** It has no cache: the cluster's names are in its memory anyway, and a name that was missing may just have come. */
function corefile(): string {
  return `.:53 {
  bind ${routerAddress} ${hubAddress}
  errors
  ready 127.0.0.1:${healthPorts.coredns}
  kubernetes ${clusterDomain} in-addr.arpa ip6.arpa {
    kubeconfig kubeconfig ${contextName}
    pods insecure
    fallthrough in-addr.arpa ip6.arpa
  }
  forward . ${hostNameServers().join(" ")} {
    policy sequential
  }
  loadbalance
}
`;
}

/** The stock kube-proxy and CoreDNS, with farlet's own rights or through its relay. */
export class Services {
  readonly helpers: Record<(typeof serviceHelpers)[number], Helper>;
  readonly #router: Router;
  readonly #folder: string;

  constructor(router: Router, place: HelperPlace) {
    this.helpers = { "kube-proxy": new Helper("kube-proxy", place), coredns: new Helper("coredns", place) };
    this.#router = router;
    this.#folder = place.folder;
  }

  async configure({ node, programs, access: own }: HubConfig): Promise<void> {
    const { host, port } = relays.reader.address;
    const access = own ?? { server: `http://${host}:${port}` };
    const nextHop = own && (await behindUplink(hostOf(new URL(own.proxy ?? own.server))));
    const { kubeconfig, token } = kubeconfigOf(access, nextHop === uplinkNetwork.host);
    const ofHost = { asks: "host" as const, firstSearches: [], nameservers: [], searches: [], options: [] };
    const shared = { kubeconfig, "resolv.conf": resolverFile(ofHost, hostResolverFile(), true) };
    this.#write({ [tokenFile]: token });
    // That check of the kernel stands for the age of the host's nft, and this one is ours.
    const env = [`PATH=${dirname(programs.nft)}`, "KUBE_PROXY_NFTABLES_SKIP_KERNEL_VERSION_CHECK=1"];
    this.#run("kube-proxy", "/livez", {
      argv: [programs["kube-proxy"], "--config=/proc/self/cwd/kube-proxy.json"],
      env,
      settings: this.#write({ ...shared, "kube-proxy.json": proxySettings(node) }),
      // It calls itself healthy before it has written a rule.
      serves: () => this.#router.run([programs.nft, "list", "chain", "ip", "kube-proxy", "services"]),
    });
    this.#run("coredns", "/ready", {
      argv: [programs.coredns, "-conf", "Corefile", "-quiet"],
      settings: this.#write({ ...shared, Corefile: corefile() }),
    });
  }

  #write(files: Record<string, string>): Record<string, string> {
    for (const [name, content] of Object.entries(files)) {
      const path = join(this.#folder, name);
      if (readIfExists(path) !== content) writeFileAtomic(path, content);
    }
    return files;
  }

  #run(name: keyof Services["helpers"], path: string, plan: Omit<HelperPlan, "serves"> & Partial<HelperPlan>): void {
    const { namespace } = this.#router;
    this.helpers[name].run({
      ...plan,
      async prepare(launcher): Promise<void> {
        await namespace.admit(launcher);
        await launcher.call("unshare", CLONE_NEWNS);
        await launcher.attempt("mount", "resolv.conf", "/etc/resolv.conf", 0, MS_BIND);
      },
      async serves(pid, signal): Promise<void> {
        const get = { host: "127.0.0.1", port: healthPorts[name], path };
        const status = await httpCheck(get, { purpose: "probe", signal }, (to) => namespace.dial(to));
        if (status !== 200) throw new Error("it has not yet read the cluster's Services");
        await plan.serves?.(pid, signal);
      },
    });
  }
}
