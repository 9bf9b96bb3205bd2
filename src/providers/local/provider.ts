import { accessSync, constants } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { defineProvider, type Backend } from "../../provider.ts";
import { duration, resources } from "../../provider/options.ts";
import { installBundle } from "../../supervised/bundle.ts";
import { localLink } from "../../supervised/local-link.ts";
import { supervisedBackend } from "../../supervised/supervised-backend.ts";
import { describeHost } from "./host-node.ts";
import { admitProcess, processFeatures, processLaunch } from "./process-launch.ts";

const options = z.strictObject({
  runtime: z.enum(["process"]),
  capacity: resources.optional(),
  path: z.string().default("/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
  maxRestartDelay: duration.prefault("5m"),
});

/** Runs pods on this host, each under a supervisor of its own. */
export const local = defineProvider({
  type: "local",
  options,
  start(context): Backend {
    const { stateDir } = context;
    const { capacity, path, maxRestartDelay } = context.options;
    const host = describeHost(context.node, stateDir);
    context.setNode({ ...host, capacity: { ...host.capacity, ...capacity } });

    const backend = supervisedBackend(context, {
      folder: join(stateDir, "pods"),
      link: localLink(installBundle(stateDir)),
      settings: {
        runtime: { type: "process", path },
        podIP: context.hostIP,
        restartBackoff: { initialMs: Math.min(10_000, maxRestartDelay), maxMs: maxRestartDelay },
        logs: { maxFileBytes: 10 * 1024 * 1024, maxFiles: 5 },
      },
      admit: admitProcess,
      launch: processLaunch,
    });
    return { ...backend, supports: processFeatures, check: () => accessSync(stateDir, constants.W_OK) };
  },
});
