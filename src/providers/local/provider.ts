import { accessSync, constants } from "node:fs";
import { join } from "node:path";
import {
  apptainerOptions,
  apptainerPlanner,
  bundleInstaller,
  diskGauge,
  inProcessSite,
  localLink,
  networkRights,
  PodNetwork,
  processPlanner,
  type RuntimePlanner,
  type Site,
  supervisedBackend,
  supervisorSettings,
} from "../../exports/pods.ts";
import {
  type Backend,
  defineProvider,
  environmentRights,
  messageOf,
  type NodeDescription,
  type ProviderContext,
  volumeRights,
} from "../../exports/sdk.ts";
import { localChecks } from "./checks.ts";
import { observeHost } from "./host-gauge.ts";
import { describeHost } from "./host-node.ts";
import { hostUsage } from "./host-usage.ts";
import { localOptions, type LocalOptions } from "./options.ts";

async function runtimeOf(
  context: ProviderContext<LocalOptions>,
  site: Site,
  network: PodNetwork | undefined,
): Promise<RuntimePlanner> {
  if (!network) return processPlanner(context.options.path);
  return apptainerPlanner(context, site, apptainerOptions(context, join(context.stateDir, "images"), network));
}

type Conditions = NonNullable<NodeDescription["conditions"]>;

/** This keeps new pods away. A node that was not Ready would also lose those that run, and that serve as before. */
function absenceOf({ requireStateDir }: ProviderContext<LocalOptions>): Conditions {
  try {
    requireStateDir();
    return [];
  } catch (error) {
    return [{ type: "DiskPressure", status: "True", reason: "StateFolderAway", message: messageOf(error) }];
  }
}

/** Runs pods on this host, each under a supervisor of its own. */
export const local = defineProvider({
  type: "local",
  options: localOptions,
  onHost: true,
  rights: [
    ...environmentRights,
    ...[...volumeRights, ...networkRights].map((one) => ({ ...one, unless: { ...one.unless, runtime: "process" } })),
  ],
  checks: localChecks,
  async start(context): Promise<Backend> {
    const { stateDir } = context;
    const { capacity } = context.options;
    const site = inProcessSite(context);
    const network = context.options.runtime === "process" ? undefined : new PodNetwork(context);
    const runtime = await runtimeOf(context, site, network);
    const host = describeHost(context.node, stateDir);
    const node = { ...host, capacity: { ...host.capacity, ...capacity } };
    let pressures: Conditions = [];
    let absence: Conditions = [];
    const announce = (): void =>
      (network ?? context).setNode({
        ...node,
        conditions: [...pressures.filter(({ type }) => type !== absence[0]?.type), ...absence],
      });
    announce();
    const observeDisk = diskGauge(site, stateDir);

    const backend = await supervisedBackend(context, {
      site,
      folder: join(stateDir, "pods"),
      link: localLink(bundleInstaller(site, stateDir)),
      runtime,
      network,
      settings: supervisorSettings(context.options, context.hostIP),
      pressure: {
        observe: async () => ({ ...(await observeDisk()), ...observeHost() }),
        announce: (conditions) => {
          pressures = conditions;
          announce();
        },
      },
    });
    return {
      ...backend,
      stats: async (...request) => ({ ...(await backend.stats(...request)), node: hostUsage() }),
      instance: () => "exists",
      async check(signal): Promise<void> {
        const before = absence.length;
        absence = absenceOf(context);
        if (absence.length !== before) announce();
        if (absence.length > before)
          context.log.warn({ error: absence[0]?.message }, "new pods wait for the state folder");
        if (absence.length > 0) return;
        accessSync(stateDir, constants.W_OK);
        await runtime.check?.(signal);
      },
    };
  },
});
