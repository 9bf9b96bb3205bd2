import {
  apptainerChecks,
  type AtSite,
  inProcessSite,
  networkChecks,
  secretsCheck,
  unenforcedLimits,
} from "../../exports/pods.ts";
import { type Check, type CheckContext, type Finding, silentLogger } from "../../exports/sdk.ts";
import type { LocalOptions } from "./options.ts";

function limits(): Finding {
  const lacking = unenforcedLimits();
  if (lacking.length === 0) return "limits of memory and CPU are enforced";
  return {
    warning: `limits of ${lacking.join(" and ")} would not be enforced by a farlet started from this shell: it needs a cgroup of its own, as in a systemd unit with Delegate=yes, which an administrator can add`,
  };
}

export function localChecks(context: CheckContext<LocalOptions>): Check[] {
  if (context.options.runtime === "apptainer") {
    const here: AtSite = (signal, work) => work(inProcessSite({ log: silentLogger, signal }));
    return [
      ...apptainerChecks(context, here),
      ...networkChecks(context, here),
      { subject: "cgroups", run: limits },
      secretsCheck,
    ];
  }
  const warning =
    "pods run as farlet's user, with no isolation: set namespaces to those whose authors you trust as much";
  return [{ subject: "runtime process", run: () => ({ warning }) }, secretsCheck];
}
