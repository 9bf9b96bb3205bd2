import type { Provider } from "./provider.ts";
import { local } from "./providers/local/provider.ts";
import { modulesWith } from "./providers/modules/provider.ts";
import { simulated } from "./providers/simulated/provider.ts";
import { slurm } from "./providers/slurm/provider.ts";

export const builtInProviders: Provider[] = [local, modulesWith([]), simulated, slurm];
