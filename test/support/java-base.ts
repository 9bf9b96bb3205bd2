// A stand-in for a Koupleless base. It follows the arklet's source, and shows faults that a real one cannot be made to.

import { once } from "node:events";
import { createServer, type AddressInfo, type Server } from "node:net";
import { connectAsync, type IClientOptions, type MqttClient } from "mqtt";

export interface BaseSettings {
  identity: string;
  env: string;
  clusterName?: string;
  /** The broker's URL, or that of farlet's HTTP tunnel. */
  url: string;
  mqtt?: IClientOptions;
  maxMetaspace?: number;
  clockOffsetMs?: number;
}

const failed = (code: string) => ({ code: "FAILED", message: code, data: { code, message: code } });
const wrapper = "java.lang.reflect.InvocationTargetException";
/** As in a real one, the cause comes after thousands of characters. */
const trace = [wrapper, "Caused by: java.lang.IllegalStateException: no database"]
  .map((heading) => `${heading}\n${"\tat some.framework.Layer.call(Layer.java:1)\n".repeat(100)}`)
  .join("");

/** A URL's last part is the jar's manifest, as in `NAME-VERSION.jar`. A URL that holds `broken` or `huge` fails to start. */
export class JavaBase {
  readonly modules = new Map<string, { bizName: string; bizVersion: string; bizState: string; changeTime: number }>();
  /** Installs and uninstalls as they arrived. */
  readonly commands: { name: string; body: Record<string, string> }[] = [];
  /** What happens to the next commands, in place of the usual. */
  readonly faults: ("lose command" | "lose reply" | "conflict" | "fail")[] = [];
  lists = 0;
  silent = false;
  baseline: unknown;
  readonly #settings: BaseSettings;
  #client: MqttClient | undefined;
  #server: Server | undefined;

  constructor(settings: BaseSettings) {
    this.#settings = settings;
  }

  get node() {
    return `vnode.${this.#settings.identity}.${this.#settings.env}`;
  }

  get metadata() {
    const { identity, clusterName = "default" } = this.#settings;
    return { identity, name: "shop", version: "1.0.0", clusterName };
  }

  /** `NAME:VERSION STATE` of each module. */
  states = () => Array.from(this.modules, ([key, { bizState }]) => `${key} ${bizState}`);
  sent = (name: string) => this.commands.filter((command) => command.name === name);

  async start() {
    if (this.#settings.url.startsWith("mqtt")) await this.#connect();
    else await this.#listen();
    await this.beat();
    return this;
  }

  async stop() {
    await this.#client?.endAsync(true);
    this.#server?.close();
  }

  async beat(state = "activated", url = this.#settings.url) {
    const port = (this.#server?.address() as AddressInfo | undefined)?.port ?? 0;
    const heartbeat = {
      baseMetadata: this.metadata,
      localIP: "192.0.2.7",
      localHostName: "base-pod",
      port,
      state,
      extra: 1,
    };
    if (this.#client) await this.publish("heart", heartbeat);
    else await fetch(`${url}/heartbeat`, { method: "POST", body: JSON.stringify(heartbeat) });
  }

  async publish(kind: string, data: unknown, publishTimestamp = this.#now()) {
    await this.#client!.publishAsync(`${this.#prefix}/base/${kind}`, JSON.stringify({ publishTimestamp, data }), {
      qos: 1,
    });
  }

  set(bizName: string, bizVersion: string, bizState: string) {
    this.modules.set(`${bizName}:${bizVersion}`, { bizName, bizVersion, bizState, changeTime: this.#now() });
  }

  get #prefix() {
    return `koupleless_${this.#settings.env}/${this.#settings.identity}`;
  }

  #now() {
    return Date.now() + (this.#settings.clockOffsetMs ?? 0);
  }

  #operate(name: string, body: Record<string, string>) {
    if (name === "uninstallBiz") {
      const had = this.modules.delete(`${body.bizName}:${body.bizVersion}`);
      return had ? { code: "SUCCESS", data: { code: "SUCCESS" } } : failed("NOT_FOUND_BIZ");
    }
    if (body.bizUrl.includes("broken")) {
      if (this.#client) return { code: "FAILED", message: wrapper, data: { code: "FAILED", message: trace } };
      return { code: "CMD_PROCESS_INTERNAL_ERROR", message: `Internal Error: ${wrapper}`, errorStackTrace: trace };
    }
    if (body.bizUrl.includes("huge")) return failed("java.lang.OutOfMemoryError: Metaspace\n\tat a.B.c(B.java:1)");
    const [, bizName, bizVersion] = /(\w+)-([\d.]+)\.jar$/.exec(body.bizUrl)!;
    if (this.modules.has(`${bizName}:${bizVersion}`)) return failed("REPEAT_BIZ");
    const isSecond = [...this.modules.values()].some((other) => other.bizName === bizName);
    const bizState = isSecond ? "DEACTIVATED" : "ACTIVATED";
    this.set(bizName, bizVersion, bizState);
    return { code: "SUCCESS", data: { code: "SUCCESS", bizInfos: [{ bizName, bizVersion, bizState }] } };
  }

  /** Undefined is no answer. */
  #answer(name: string, body: Record<string, string>) {
    if (this.silent) return undefined;
    if (name === "health") {
      const jvm = { "java max metaspace": this.#settings.maxMetaspace ?? -1, "java committed metaspace": 2 ** 20 };
      return { code: "SUCCESS", data: { healthData: { masterBizInfo: { bizState: "activated" }, jvm } } };
    }
    if (name === "queryAllBiz") {
      this.lists++;
      const entries = Array.from(this.modules.values(), ({ bizName, bizVersion, bizState, changeTime }) => {
        const [record, state] = [{ changeTime, state: bizState, reason: "UNDEFINE" }, bizState.toLowerCase()];
        return this.#client
          ? { name: bizName, version: bizVersion, state, latestStateRecord: record }
          : { bizName, bizVersion, bizState: state, bizStateRecords: [record] };
      });
      return this.#client ? entries : { code: "SUCCESS", data: entries };
    }
    this.commands.push({ name, body });
    const fault = this.faults.shift();
    if (fault === "lose command") return undefined;
    if (fault === "conflict") return { code: "FAILED", message: `FAILED:${body.bizName} ${name} conflict` };
    if (fault === "fail") return { code: "FAILED", data: { code: "FAILED", message: "a thread will not end" } };
    const result = this.#operate(name, body);
    return fault ? undefined : result;
  }

  async #connect() {
    const client = (this.#client = await connectAsync(this.#settings.url, {
      reconnectPeriod: 100,
      ...this.#settings.mqtt,
    }));
    client.on("error", () => {});
    client.on("message", (topic, payload) => {
      const [name, body] = [topic.split("/").at(-1)!, JSON.parse(payload.toString())];
      if (name === "baseline") return void (this.baseline = body);
      const response = this.#answer(name, body);
      const kind = { health: "health", queryAllBiz: "simpleBiz" }[name];
      const data = kind ? response : { command: name, bizName: body.bizName, bizVersion: body.bizVersion, response };
      if (response) this.publish(kind ?? "bizOperation", data).catch(() => {});
    });
    await client.subscribeAsync([`${this.#prefix}/+`, `${this.#prefix}/base/baseline`], { qos: 1 });
  }

  /** Answers as the arklet does: with no length and no type, and ended by closing the connection. */
  async #listen() {
    this.#server = createServer((socket) => {
      let text = "";
      socket.on("error", () => {});
      socket.on("data", (chunk) => {
        const [, name, body] = /^POST \/(\w+) .*?\r\n\r\n(\{.*\})$/s.exec((text += chunk.toString())) ?? [];
        const result = name && this.#answer(name, JSON.parse(body));
        if (result) socket.end(`HTTP/1.1 200 OK\r\n\r\n${JSON.stringify(result)}`);
        else if (name && !this.silent) socket.destroy();
      });
    }).listen(0, "127.0.0.1");
    await once(this.#server, "listening");
  }
}
