import { Changes } from "../../../async/changes.ts";
import { sleep } from "../../../async/time.ts";
import type { Workload } from "../../../sdk/provider.ts";
import type { HostPods, Pods } from "../../../site/pods/host-pods.ts";
import type { NewsHooks, Position, ServedPodsOptions } from "../../../site/pods/served-pods.ts";
import { type Site, SiteError } from "../../../site/site.ts";

const retryMs = 500;

/** farlet's side of `ServedPods`. As with `HostPods`, the hooks have heard all that led to a call's end before it ends. */
export function farPods(site: Site, options: ServedPodsOptions, hooks: NewsHooks, signal: AbortSignal): Pods {
  const served = site.pods(options);
  const changes = new Changes();
  const followed = new Set<string>();
  let known: Position = { run: "", count: 0 };
  /** Rises with each answer and each failure. */
  let fetches = 0;

  async function fetchNews(): Promise<void> {
    const { items, ...position } = await served.news(known, signal);
    // A new process follows nothing yet.
    if (known.run && position.run !== known.run) for (const uid of followed) hooks.resync(uid);
    known = position;
    for (const [name, ...args] of items) Reflect.apply(hooks[name], undefined, args);
  }
  void (async (): Promise<void> => {
    for (; !signal.aborted; fetches++, changes.notify()) await fetchNews().catch(() => sleep(retryMs, signal));
  })();

  function method<Name extends keyof Pods>(name: Name): HostPods[Name] {
    return (async (...args: unknown[]): Promise<unknown> => {
      const { run, count, value } = await served.call(name, ...args);
      const [hasHeard, lastFetch] = [(): boolean => known.run === run && known.count >= count, fetches + 2];
      await changes.until(() => hasHeard() || fetches >= lastFetch, Infinity, signal);
      if (!hasHeard()) throw new SiteError("the SSH connection was lost");
      return value;
    }) as HostPods[Name];
  }

  return {
    survey: method("survey"),
    list: method("list"),
    exists: method("exists"),
    follow: (workload: Workload) => (followed.add(workload.uid), method("follow")(workload)),
    apply: method("apply"),
    heard: method("heard"),
    stop: method("stop"),
    remove: (workload: Workload) => (followed.delete(workload.uid), method("remove")(workload)),
    bytesInMemory: method("bytesInMemory"),
    hasOwnNetwork: method("hasOwnNetwork"),
    require: method("require"),
  };
}
