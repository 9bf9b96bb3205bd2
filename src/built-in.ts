import type { Provider } from "./provider.ts";
import { local } from "./providers/local/provider.ts";
import { simulated } from "./providers/simulated/provider.ts";

export const builtInProviders: Provider[] = [local, simulated];
