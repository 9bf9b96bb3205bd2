// Pods that come and go on every node, and what must hold for each.

import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Changes, inSeconds } from "../../src/async/changes.ts";
import { sleep } from "../../src/async/time.ts";
import { collaSets } from "../../src/controllers/collaset/api/collaset-kind.ts";
import { isAvailable } from "../../src/controllers/collaset/api/marks.ts";
import { ignoreConflict, ignoreNotFound } from "../../src/kube/api/errors.ts";
import { isTerminal } from "../../src/kube/api/pods.ts";
import * as resources from "../../src/kube/api/resources.ts";
import type { Pod } from "../../src/kube/api/types.ts";
import { Informer } from "../../src/kube/runtime/informer.ts";
import { silentLogger as log } from "../../src/telemetry/log.ts";
import { eventually } from "../support/eventually.ts";
import { jar } from "../support/modules-fixture.ts";
import { condition, firstContainer } from "../support/pods.ts";
import { processesNaming } from "../support/processes.ts";
import type { World } from "./world.ts";

/** What a shell, a job script or a path would make something of. */
const hostileTo = (file: string) =>
  `'; touch ${file}; echo "$(touch ${file}) \`touch ${file}\`\\\n#SBATCH --wrap=x\n../../%j`;
const patienceSeconds = 240;
const setName = "the-set";

/** Ends what a lane was waiting for. */
class Interruption extends Error {}

export class Churn {
  readonly violations: string[] = [];
  pods = 0;
  rollouts = 0;
  readonly #world: World;
  readonly #informer: Informer<Pod>;
  readonly #changes = new Changes();
  readonly #deleted = new Set<string>();
  /** By node, when the last pod that has had its whole life was made. */
  readonly #provenSince = new Map<string, number>();
  readonly #lasting: string[] = [];
  readonly #ledger: string;
  readonly #lanes: Promise<void>[] = [];
  /** Servers that a restore brought back, which rightly start again. */
  readonly #revived = new Set<string>();
  /** The pods that the present fault may end, and how it may. */
  readonly #excuses = new Map<string, (pod: Pod) => boolean>();
  #excuse: ((pod: Pod) => boolean) | undefined;
  /** Set while the cluster's data goes back, and with it all that the lanes know. */
  #rewind: { paused: number; isOver: boolean } | undefined;
  #isEnding = false;

  constructor(world: World, signal: AbortSignal) {
    this.#world = world;
    this.#ledger = join(world.shared, "ledger");
    appendFileSync(this.#ledger, "");
    this.#informer = new Informer(world.client, resources.pods, {
      namespace: world.namespace,
      log,
      onChange: ({ metadata: { name }, status }, before) => {
        if (!this.#rewind && isTerminal(before?.status?.phase) && before?.status?.phase !== status?.phase)
          this.violations.push(`${name} went from ${before?.status?.phase} to ${status?.phase}`);
        this.#changes.notify();
      },
      onDelete: ({ metadata: { name } }) => {
        if (!this.#deleted.delete(name) && !this.#mayVanish(name)) this.violations.push(`${name} was lost`);
        this.#changes.notify();
      },
    });
    void this.#informer.run(signal);
  }

  /** Each node gets a pod that lasts, and two lanes of pods that follow one another. */
  async start(randomFor: (lane: string) => () => number) {
    const { nodes } = this.#world;
    this.#lasting.push(...(await Promise.all(nodes.map((node) => this.#serve(node)))));
    for (const node of nodes)
      for (const lane of [1, 2]) this.#lanes.push(this.#lane(node, randomFor(`${node} ${lane}`)));
    this.#lanes.push(this.#rollOut());
  }

  /** Resolves once a new pod has had its whole life on every node, and those that last are Ready as they were. */
  async converge() {
    const since = performance.now();
    const behind = () => [...this.#world.nodes, setName].filter((node) => !(this.#provenSince.get(node)! > since));
    await this.#until(
      () => `no new pod got through on ${behind().join(", ")}`,
      () => behind().length === 0,
    );
    for (const name of this.#lasting) {
      await this.#stillServes(name);
      if (this.#isExcused(name)) this.#violated(`${name} has ended`, name);
    }
  }

  /** The pods that exist at some time during the fault may fail in that way, and in no other. */
  async excusing(excuse: (pod: Pod) => boolean, fault: () => Promise<unknown>) {
    for (const { metadata } of this.#informer.values()) this.#excuses.set(metadata.name, excuse);
    this.#excuse = excuse;
    await fault();
    this.#excuse = undefined;
  }

  lastingOn(node: string) {
    return this.#get(this.#lasting[this.#world.nodes.indexOf(node)]);
  }

  /** For a pod that the fault must have ended. */
  async replaceLasting(node: string) {
    const index = this.#world.nodes.indexOf(node);
    const name = this.#lasting[index];
    await this.#until(
      () => `${name} was not ended as it should be`,
      () => this.#isExcused(name),
      name,
    );
    await this.#delete(name);
    this.#lasting[index] = await this.#serve(node);
  }

  /** Runs a pod that writes without end, and gives it as it was once it had been stopped. */
  async fillDisk(node: string) {
    const name = await this.#create(node, "Always", "while :; do cat /dev/zero >>/scratch/fill; sleep 0.05; done");
    await this.#until(
      () => `${name} was left to fill the disk`,
      () => isTerminal(this.#get(name)?.status?.phase),
      name,
    );
    const pod = this.#get(name);
    await this.#delete(name);
    return pod;
  }

  /** Leaves the lanes' pods as they are for `restore`. Those that the cluster has afterwards must come to a true state. */
  async rewind(restore: () => Promise<unknown>) {
    const { client, namespace } = this.#world;
    const rewind = (this.#rewind = { paused: 0, isOver: false });
    this.#changes.notify();
    await eventually(() => rewind.paused === this.#lanes.length || this.violations.length > 0).toBe(true);
    await restore();
    const [name, at] = [this.#lasting[0], `${Date.now()}`];
    const mark = { metadata: { annotations: { at } } };
    await this.#persist(() => client.patch(resources.pods, { namespace, name }, mark, { type: "merge" }));
    await this.#until(
      () => "the restored pods do not show",
      () => this.#get(name)?.metadata.annotations?.at === at,
    );
    const restored = this.#informer.values().filter(({ metadata }) => this.#mayVanish(metadata.name));
    await Promise.all(restored.map((pod) => this.#outlive(pod)));
    rewind.isOver = true;
    this.#rewind = undefined;
    this.#changes.notify();
  }

  async #outlive({ metadata: { name, deletionTimestamp }, spec }: Pod) {
    const isServer = spec.restartPolicy === "Always";
    if (isServer) this.#revived.add(name);
    await this.#until(
      () => `${name} did not recover from the restore`,
      () =>
        deletionTimestamp ??
        (isTerminal(this.#get(name)?.status?.phase) ||
          (isServer && condition(this.#get(name), "Ready")?.status === "True")),
      name,
    );
    await this.#delete(name);
  }

  /** Repeats a step until the end. Gives `true` to the first after a restore. */
  async #repeat(step: (wasRewound: boolean) => Promise<unknown>) {
    for (let wasRewound = false; !this.#isEnding && this.violations.length === 0;) {
      const rewind = this.#rewind;
      if (rewind) {
        rewind.paused++;
        await this.#changes.until(() => rewind.isOver || this.violations.length > 0);
        wasRewound = true;
        continue;
      }
      try {
        await step(wasRewound);
        wasRewound = false;
      } catch (error) {
        if (!(error instanceof Interruption)) throw error;
      }
    }
  }

  /** Leaves the pods that last, and the set. */
  async settle() {
    this.#isEnding = true;
    await Promise.all(this.#lanes);
  }

  async end() {
    const { client, namespace } = this.#world;
    for (const { metadata } of this.#setPods()) this.#deleted.add(metadata.name);
    await this.#persist(() => client.delete(collaSets, { namespace, name: setName }).catch(ignoreNotFound));
    await this.#until(
      () => "the set's pods do not go",
      () => this.#setPods().length === 0,
    );
    await Promise.all(this.#lasting.map((name) => this.#delete(name)));
    if (existsSync(join(this.#world.shared, "pwned"))) this.violations.push("a shell has read a pod's text");
    const runs = this.#runs();
    for (const name of new Set(runs.filter((one, index) => runs.indexOf(one) !== index)))
      if (!this.#revived.has(name)) this.violations.push(`${name} ran twice`);
  }

  #lane(node: string, random: () => number) {
    return this.#repeat(async () => {
      const began = performance.now();
      const [isJob, ms, exitCode] = [
        random() < 0.6 && this.#runsCommands(node),
        random() * 2000,
        random() < 0.3 ? 3 : 0,
      ];
      const name = isJob ? await this.#runJob(node, ms, exitCode) : await this.#serve(node);
      if (!isJob) await sleep(ms).then(() => this.#stillServes(name));
      const wasExcused = this.#isExcused(name);
      await this.#delete(name);
      // A node that rejects pods would otherwise get them as fast as they can be made.
      if (wasExcused) await sleep(500);
      else this.#provenSince.set(node, began);
      this.#changes.notify();
    });
  }

  /** A CollaSet of two pods is updated in place again and again. If either were made anew, it would count as lost. */
  async #rollOut() {
    const { client, namespace } = this.#world;
    const [ref, labels] = [{ namespace, name: setName }, { app: setName }];
    const template = (image: string) => ({
      metadata: { labels },
      spec: { nodeName: "sim", tolerations: [{ operator: "Exists" }], containers: [{ name: "c", image }] },
    });
    const updateStrategy = { podUpgradePolicy: "InPlaceOnly", rollingUpdate: { maxUnavailable: 1 } };
    const set = {
      metadata: ref,
      spec: { replicas: 2, selector: { matchLabels: labels }, updateStrategy, template: template("v0") },
    };
    const own = this.#setPods;
    await this.#persist(() => client.create(collaSets, set as never).catch(ignoreConflict));
    let [revision, expected] = [0, [0, 0]];
    await this.#repeat(async (wasRewound) => {
      const [began, image] = [performance.now(), `v${revision++}`];
      await this.#persist(() =>
        client.patch(collaSets, ref, { spec: { template: template(image) } }, { type: "merge" }),
      );
      await this.#until(
        () => `the set did not reach ${image}: ${JSON.stringify(own())}`,
        () => own().filter((pod) => isAvailable(pod) && firstContainer(pod)?.image === image).length === 2,
      );
      const restarts = own().map((pod) => firstContainer(pod)?.restartCount ?? 0);
      // A restore takes the pods back to an older image, which is a rollout of its own.
      if (!wasRewound && restarts.join() !== expected.join())
        this.#violated(`at ${image} the set's pods have restarted ${restarts.join()} times`);
      expected = restarts.map((count) => count + 1);
      this.rollouts++;
      this.#provenSince.set(setName, began);
      this.#changes.notify();
      await sleep(1000);
    });
  }

  async #runJob(node: string, ms: number, exitCode: number) {
    const name = await this.#create(node, "Never", `sleep ${(ms / 1000).toFixed(1)}; exit ${exitCode}`);
    await this.#until(
      () => `${name} did not end`,
      () => isTerminal(this.#get(name)?.status?.phase),
      name,
    );
    const pod = this.#get(name);
    const found = [pod?.status?.phase, firstContainer(pod)?.state?.terminated?.exitCode, this.#timesRun(name)].join();
    if (!this.#isExcused(name) && found !== [exitCode ? "Failed" : "Succeeded", exitCode, 1].join())
      this.#violated(`${name} has the phase, code and runs ${found}`, name);
    return name;
  }

  async #serve(node: string) {
    const name = await this.#create(node, "Always", "trap exit TERM; while :; do sleep 100 & wait; done");
    await this.#stillServes(name);
    return name;
  }

  async #stillServes(name: string) {
    await this.#until(
      () => `${name} is not Ready`,
      () => condition(this.#get(name), "Ready")?.status === "True" || this.#isExcused(name),
      name,
    );
    const node = this.#get(name)?.spec.nodeName ?? "";
    const isAlive = () => {
      if (this.#isExcused(name)) return true;
      if (node === this.#world.base.node)
        return this.#world.base.modules.has(`${this.#get(name)?.spec.containers[0].name}:1`);
      return (
        !this.#runsCommands(node) ||
        (this.#timesRun(name) > 0 && processesNaming(`echo ${name} >>${this.#ledger}`).length > 0)
      );
    };
    await eventually(isAlive)
      .toBe(true)
      .catch(() => this.#violated(`${name} is Ready, and nothing of it runs`, name));
    if (firstContainer(this.#get(name))?.restartCount || this.#timesRun(name) > 1)
      this.#violated(`${name} was restarted`, name);
  }

  async #create(node: string, restartPolicy: string, script: string) {
    const { client, namespace, image, shared, base } = this.#world;
    const hostile = hostileTo(join(shared, "pwned"));
    const name = `${node.split(".")[0]}-${++this.pods}`;
    // A pod whose text has not stayed text, or that lacks its Secret, is missing from the ledger.
    const command = [
      "sh",
      "-c",
      `[ "$TEXT" = "$1" ] && [ "$SECRET" ] && echo ${name} >>${this.#ledger}; ${script}`,
      "-",
      hostile,
    ];
    const mounts = node === "containers" || node === "hpc-main";
    const container = {
      name: "c",
      image,
      command,
      env: [{ name: "TEXT", valueFrom: { fieldRef: { fieldPath: "metadata.annotations['text']" } } }],
      envFrom: [{ secretRef: { name: "s" } }],
      volumeMounts: mounts
        ? [
            { name: "shared", mountPath: shared },
            { name: "scratch", mountPath: "/scratch" },
          ]
        : [],
    };
    const spec = {
      nodeName: node,
      restartPolicy,
      tolerations: [{ operator: "Exists" }],
      containers: [node === base.node ? jar(`m${this.pods}`, "1") : container],
      volumes: mounts
        ? [
            { name: "shared", hostPath: { path: shared } },
            { name: "scratch", emptyDir: {} },
          ]
        : [],
    };
    if (this.#excuse) this.#excuses.set(name, this.#excuse);
    const pod = { metadata: { namespace, name, annotations: { text: hostile } }, spec };
    await this.#persist(() => client.create(resources.pods, pod).catch(ignoreConflict));
    return name;
  }

  async #delete(name: string) {
    const { client, namespace } = this.#world;
    this.#deleted.add(name);
    await this.#persist(() => client.delete(resources.pods, { namespace, name }).catch(ignoreNotFound));
    await this.#until(
      () => `${name} does not go`,
      () => !this.#get(name),
      name,
    );
  }

  /** The API server may be away. */
  async #persist(call: () => Promise<unknown>) {
    for (const deadline = inSeconds(patienceSeconds); ; await sleep(500)) {
      const error = await call().then(
        () => undefined,
        (failure) => failure,
      );
      if (!error) return;
      if (performance.now() > deadline) return this.#violated(`${error}`);
    }
  }

  async #until(what: () => string, holds: () => unknown, name?: string) {
    const deadline = inSeconds(patienceSeconds);
    const isInterrupted = () => this.#rewind !== undefined && this.#rewind.paused < this.#lanes.length;
    await this.#changes.until(
      () => holds() || this.violations.length > 0 || isInterrupted(),
      () => deadline,
    );
    if (isInterrupted() && this.violations.length === 0) throw new Interruption();
    if (!holds() && this.violations.length === 0) this.#violated(what(), name);
  }

  #violated(what: string, name?: string) {
    this.violations.push(name ? `${what}: ${JSON.stringify(this.#get(name)?.status)}` : what);
    this.#changes.notify();
  }

  #isExcused(name: string) {
    const pod = this.#get(name);
    return pod?.status?.phase === "Failed" && this.#excuses.get(name)?.(pod) === true;
  }

  #mayVanish = (name: string) => !!this.#rewind && !this.#lasting.includes(name) && !name.startsWith(setName);
  #runsCommands = (node: string) => node !== "sim" && node !== this.#world.base.node;
  #setPods = () => this.#informer.values().filter(({ metadata }) => metadata.labels?.app === setName);
  #get = (name: string) => this.#informer.get({ name });
  #runs = () => readFileSync(this.#ledger, "utf8").split("\n").filter(Boolean);
  #timesRun = (name: string) => this.#runs().filter((one) => one === name).length;
}
