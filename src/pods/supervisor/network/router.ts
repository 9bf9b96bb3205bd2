import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { messageOf } from "../../../data/errors.ts";
import { parseNetwork } from "../../../data/ip.ts";
import { meaningOf, writeFileAtomic } from "../../../host/files.ts";
import { routerAddress, uplinkNetwork } from "../../protocol/network.ts";
import { Launcher } from "../launcher/launcher.ts";
import { O_CLOEXEC } from "../launcher/linux.ts";
import { runCommand } from "../launcher/run-command.ts";
import { NetworkError } from "../runtime.ts";
import type { HelperPlace } from "./helper.ts";
import { NetworkNamespace } from "./namespace.ts";
import { addAddress, addVeth, deleteLink, setRoute, setUp } from "./netlink.ts";
import { largestMtu, Uplink, uplinkName } from "./uplink.ts";
import { tunDevice } from "./wireguard.ts";

const podLink = "eth0";
const loopbackIndex = 1;
const rulesFile = "rules.nft";

/** A new namespace has the host's settings. These must hold for all links, present and future. */
function everyLink(settings: Record<string, number>): Record<string, number> {
  return Object.fromEntries(
    Object.entries(settings).flatMap(([name, value]) =>
      ["all", "default"].map((which) => [`net/ipv4/conf/${which}/${name}`, value]),
    ),
  );
}

/** Each end of a pod's link has an address that lies in no subnet of the other's. */
export const linkSysctls = everyLink({ arp_ignore: 0, arp_filter: 0 });

const routerSysctls = {
  ...linkSysctls,
  // No container has power over its pod's network, so none can forge its address.
  ...everyLink({ rp_filter: 0, send_redirects: 0 }),
  "net/ipv4/ip_forward": 1,
};

/** Rules that a router has beside those of every router, by nftables's hooks. */
export interface Rules {
  /** Come before kube-proxy's. */
  dnat?: string[];
  snat?: string[];
  forward?: string[];
  /** Further sets and chains. */
  more?: string[];
}

function ruleset({ dnat = [], snat = [], forward = [], more = [] }: Rules): string {
  const chain = (name: string, hook: string, rules: string[]): string[] => [
    `chain ${name} {`,
    `type ${hook};`,
    ...rules,
    "}",
  ];
  return [
    // Naming it first lets one transaction replace it, whether or not it is there.
    "table ip farlet",
    "delete table ip farlet",
    "table ip farlet {",
    ...more,
    ...chain("to-target", "nat hook prerouting priority -110", dnat),
    ...chain("to-source", "nat hook postrouting priority 90", [...snat, `oifname "${uplinkName}" masquerade`]),
    ...chain("passing", "filter hook forward priority 10", [
      "tcp flags syn tcp option maxseg size set rt mtu",
      "ct state established,related accept",
      ...forward,
      `ip daddr ${uplinkNetwork.resolver} meta l4proto { tcp, udp } th dport 53 accept`,
      `ip daddr ${uplinkNetwork.range} reject`,
    ]),
    "}\n",
  ].join("\n");
}

export function requireTun(): void {
  try {
    closeSync(openSync(tunDevice, "r+"));
  } catch (error) {
    const remedy = "an administrator can load the module tun, and give the device mode 0666";
    throw new NetworkError(`${tunDevice} does not open on this host (${meaningOf(error)}): ${remedy}`);
  }
}

/**
 * The namespace at the other end of pods' links. A hub is the router of all its pods on its own host, and a job has one
 * for its pod.
 */
export class Router {
  readonly namespace: NetworkNamespace;
  readonly uplink: Uplink;
  readonly #place: HelperPlace;
  #ruleset: string | undefined;

  constructor(namespace: NetworkNamespace, place: HelperPlace) {
    this.namespace = namespace;
    this.uplink = new Uplink(namespace, place);
    this.#place = place;
  }

  /** It has the given addresses beside a router's usual one. The first is the source of what it masquerades. */
  static async create(place: HelperPlace, ...addresses: string[]): Promise<Router> {
    requireTun();
    const namespace = await NetworkNamespace.create(place.launchFolder);
    try {
      // It fails on a kernel without IPv6, which is as good.
      await namespace.setSysctls({ "net/ipv6/conf/default/disable_ipv6": 1 });
      for (const [path, error] of await namespace.setSysctls(routerSysctls))
        throw new NetworkError(`cannot set ${path} in a network namespace: ${error.message}`);
      const own = [...addresses, routerAddress].map((address) => addAddress(loopbackIndex, address));
      await namespace.configure((links) => links.send(setUp("lo"), ...own));
      return new Router(namespace, place);
    } catch (error) {
      namespace.close();
      throw error;
    }
  }

  async setRules(nft: string, rules: Rules): Promise<void> {
    const wanted = ruleset(rules);
    if (wanted === this.#ruleset) return;
    const path = join(this.#place.folder, rulesFile);
    writeFileAtomic(path, wanted);
    await this.run([nft, "--file", path]).catch((error: unknown) => {
      throw new NetworkError(`this host's kernel does not take the rules of nftables: ${messageOf(error)}`);
    });
    this.#ruleset = wanted;
    // A connection that has changed its way for a time comes back beyond the window that was last seen.
    await this.namespace.setSysctls({ "net/netfilter/nf_conntrack_tcp_be_liberal": 1 });
  }

  /** Runs a program inside, and gives what it printed. */
  async run(argv: string[]): Promise<string> {
    const folder = this.#place.launchFolder;
    const launcher = await Launcher.start(folder);
    try {
      await this.namespace.admit(launcher);
      const command = { argv, env: new Map<string, string>(), cwd: "/", stdin: false, tty: false };
      const child = await runCommand(launcher, { folder, root: "" }, command);
      const read = async (stream: AsyncIterable<Buffer> | undefined): Promise<string> => (stream ? text(stream) : "");
      const [code, output, errors] = await Promise.all([child.exited, read(child.stdout), read(child.stderr)]);
      if (code !== 0) throw new Error(errors.trim().split("\n")[0] || `exit code ${code}`);
      return output;
    } finally {
      launcher.close();
    }
  }

  /** Gives a pod its link, address and default route, in place of any link that it or that address had. */
  async attach(pod: NetworkNamespace, address: string): Promise<void> {
    const name = `pod${parseNetwork(address).value.toString(16)}`;
    const remove = (namespace: NetworkNamespace, link: string): Promise<void> =>
      namespace.configure(async (links) => {
        // It may also go by itself meanwhile, with the namespace of its other end.
        if (await links.indexOf(link)) await links.send(deleteLink(link)).catch(() => {});
      });
    await remove(pod, podLink);
    await remove(this.namespace, name);
    await this.namespace.configure(async (links, agent) => {
      const fd = await pod.net.openIn(agent, O_CLOEXEC);
      await links
        .send(addVeth(name, podLink, fd, largestMtu))
        .catch((error: unknown) => {
          throw new NetworkError(`this host's kernel gives the account no veth link: ${messageOf(error)}`);
        })
        .finally(() => agent.call("close", fd));
      await links.send(setRoute(address, { index: await links.indexOf(name) }));
    });
    await pod.configure(async (links) => {
      const index = (await links.indexOf(podLink)) as number;
      const routes = [setRoute(routerAddress, { index }), setRoute("0.0.0.0/0", { via: routerAddress })];
      await links.send(setUp(podLink), addAddress(index, address), ...routes);
    });
  }
}
