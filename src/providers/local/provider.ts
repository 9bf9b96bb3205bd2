import { constants } from "node:fs";
import { join } from "node:path";
import {
  apptainerOptions,
  apptainerPlanner,
  diskGauge,
  networkRights,
  PodNetwork,
  processPlanner,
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
import { hostOf } from "./host.ts";
import { localOptions, type LocalOptions } from "./options.ts";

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

/** Runs pods on this host or one that it reaches by SSH, each under a supervisor of its own. */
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
    const { capacity, path } = context.options;
    const { folder, address, ...host } = await hostOf(context);
    const { site, patiently } = host;
    const network = context.options.runtime === "process" ? undefined : new PodNetwork(context);
    const runtime = await patiently(async () =>
      network
        ? apptainerPlanner(context, site, apptainerOptions(context, join(folder, "images"), network))
        : processPlanner(path, (await site.account()).uid),
    );
    const found = await patiently(() => site.describeHost(context.node, folder));
    const node = { ...found, capacity: { ...found.capacity, ...capacity } };
    let pressures: Conditions = [];
    let absence: Conditions = [];
    const announce = (): void =>
      (network ?? context).setNode({
        ...node,
        conditions: [...pressures.filter(({ type }) => type !== absence[0]?.type), ...absence],
      });
    announce();
    const observeDisk = diskGauge(site, folder);

    const backend = await supervisedBackend(context, {
      ...host,
      folder: join(folder, "pods"),
      runtime,
      network,
      settings: supervisorSettings(context.options, address),
      pressure: {
        observe: async () => ({ ...(await observeDisk()), ...(await site.observeHost().catch(() => ({}))) }),
        announce: (conditions) => {
          pressures = conditions;
          announce();
        },
      },
    });
    return {
      ...backend,
      stats: async (...request) => ({ ...(await backend.stats(...request)), node: await site.hostUsage() }),
      instance: () => "exists",
      async check(signal): Promise<void> {
        const before = absence.length;
        absence = absenceOf(context);
        if (absence.length !== before) announce();
        if (absence.length > before)
          context.log.warn({ error: absence[0]?.message }, "new pods wait for the state folder");
        if (absence.length > 0) return;
        await backend.check(signal);
        await site.access(folder, constants.W_OK);
        await runtime.check?.(signal);
      },
    };
  },
});
