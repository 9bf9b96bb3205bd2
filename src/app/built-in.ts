import { collaSet } from "../controllers/collaset/controller.ts";
import { nodeLifecycle } from "../controllers/node-lifecycle/controller.ts";
import { podCIDR } from "../controllers/pod-cidr/controller.ts";
import { cluster } from "../providers/cluster/provider.ts";
import { local } from "../providers/local/provider.ts";
import { modules } from "../providers/modules/provider.ts";
import { simulated } from "../providers/simulated/provider.ts";
import { slurm } from "../providers/slurm/provider.ts";
import type { Controller } from "../sdk/controller.ts";
import type { Provider } from "../sdk/provider.ts";

export const builtInProviders: Provider[] = [cluster, local, modules, simulated, slurm];

export const builtInControllers: Controller[] = [nodeLifecycle, podCIDR, collaSet];

export const builtIn = { providers: builtInProviders, controllers: builtInControllers };
