import {
  apptainerChecks,
  type AtSite,
  inProcessSite,
  networkChecks,
  secretsCheck,
  type Site,
  afterLogin,
  sshOf,
  withSite,
} from "../../exports/pods.ts";
import { type Check, type CheckContext, type Finding, silentLogger } from "../../exports/sdk.ts";
import type { LocalOptions } from "./options.ts";

async function limits(site: Site): Promise<Finding> {
  const lacking = Object.entries(await site.findCgroupParents()).flatMap(([name, parent]) => (parent ? [] : name));
  if (lacking.length === 0) return "limits of memory and CPU are enforced";
  return {
    warning: `limits of ${lacking.join(" and ")} would not be enforced by a farlet started from this shell: it needs a cgroup of its own, as in a systemd unit with Delegate=yes, which an administrator can add`,
  };
}

export function localChecks(context: CheckContext<LocalOptions>): Check[] {
  const ssh = sshOf(context.options, context.baseDir);
  const atSite: AtSite = (signal, work) =>
    ssh ? withSite("the host", signal, work, ssh) : work(inProcessSite({ log: silentLogger, signal }));
  if (context.options.runtime === "apptainer") {
    return afterLogin(context, atSite, [
      ...apptainerChecks(context, atSite),
      ...networkChecks(context, atSite),
      { subject: "cgroups", run: (signal) => atSite(signal, limits) },
      secretsCheck(atSite),
    ]);
  }
  const warning =
    "pods run as farlet's user, with no isolation: set namespaces to those whose authors you trust as much";
  return afterLogin(context, atSite, [{ subject: "runtime process", run: () => ({ warning }) }, secretsCheck(atSite)]);
}
