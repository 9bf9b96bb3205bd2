import type { Channel } from "../../../../kube/client/streams/channel.ts";
import { HttpError } from "../../http-error.ts";
import { carriesStatus, formatOutcome, statusOpening } from "../outcome.ts";
import {
  headerValues,
  openingDeadlineMs,
  parsePort,
  type ChannelName,
  type CommandSession,
  type Forward,
  type Transport,
  type Upgrade,
} from "../session.ts";
import { SpdyConnection, type StreamHandler } from "./connection.ts";

/** In order of preference. v5 adds nothing to SPDY. */
const commandProtocols = ["v4.", "v5.", "v3.", "v2.", ""].map((version) => `${version}channel.k8s.io`);

export const spdyTransport: Transport = {
  async openCommand(upgrade, wanted) {
    const protocol = switchProtocols(upgrade, commandProtocols);
    // Resizing came with v3.
    const names = wanted.filter((name) => name !== "resize" || /^v[345]\./.test(protocol));
    return new Promise((resolve) => awaitCommandStreams(upgrade, protocol, names, resolve));
  },

  async openForward(upgrade, _query, serve) {
    switchProtocols(upgrade, ["portforward.k8s.io"]);
    return new SpdyConnection(upgrade, pairStreams(serve));
  },
};

function switchProtocols({ request, socket }: Upgrade, supported: string[]): string {
  const offered = headerValues(request, "x-stream-protocol-version");
  if (offered.length === 0) throw new HttpError(400, "unable to upgrade: X-Stream-Protocol-Version is required");
  const protocol = supported.find((name) => offered.includes(name));
  if (protocol === undefined) {
    const accepted = supported.join(", ");
    throw new HttpError(403, `unable to upgrade: unable to negotiate protocol: the server accepts ${accepted}`, {
      "X-Accepted-Stream-Protocol-Versions": accepted,
    });
  }
  const headers = `Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nX-Stream-Protocol-Version: ${protocol}\r\n`;
  socket.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n`);
  return protocol;
}

function awaitCommandStreams(
  upgrade: Upgrade,
  protocol: string,
  wanted: ChannelName[],
  done: (session: CommandSession | undefined) => void,
): void {
  const missing = new Set<ChannelName | "error">(["error", ...wanted]);
  const channels: Partial<Record<ChannelName | "error", Channel>> = {};
  const deadline = setTimeout(() => connection.destroy(), openingDeadlineMs);
  const connection = new SpdyConnection(upgrade, ({ headers, accept }) => {
    const name = [...missing].find((candidate) => candidate === headers.get("streamtype"));
    if (name === undefined) return;
    missing.delete(name);
    const isInput = name === "stdin" || name === "resize";
    const channel = accept(isInput ? undefined : () => connection.destroy());
    if (!isInput) channel.input.destroy();
    channels[name] = channel;
    if (missing.size > 0) return;

    clearTimeout(deadline);
    // kubectl takes an empty error stream for exit code 0. With the Status begun, even a crash is a failure to it.
    const opening = carriesStatus(protocol) ? statusOpening : "";
    channels.error?.output.write(opening);
    done({
      channels,
      gone: connection.gone,
      finish(outcome) {
        channels.error?.close(formatOutcome(outcome, protocol).slice(opening.length));
        connection.close();
      },
    });
  });
  connection.gone.addEventListener("abort", () => {
    clearTimeout(deadline);
    done(undefined);
  });
}

/** A forwarded connection is an `error` and a `data` stream with one `requestid`. */
function pairStreams(serve: (forward: Forward) => Promise<void>): StreamHandler {
  const halves = new Map<string, { type: string; channel: Channel; deadline: NodeJS.Timeout }>();
  return ({ id, headers, accept }) => {
    const type = headers.get("streamtype");
    const port = parsePort(headers.get("port"));
    // Old clients send none, and open `data` right after `error`.
    const request = headers.get("requestid") ?? String(type === "error" ? id : id - 2);
    const half = halves.get(request);
    if (port === undefined || (type !== "data" && type !== "error") || half?.type === type) return;
    const channel = accept();
    if (type === "error") channel.input.destroy();
    if (!half) {
      const deadline = setTimeout(() => channel.close(), openingDeadlineMs);
      halves.set(request, { type, channel, deadline });
      channel.closed.addEventListener("abort", () => {
        clearTimeout(deadline);
        if (halves.get(request)?.channel === channel) halves.delete(request);
      });
      return;
    }
    clearTimeout(half.deadline);
    halves.delete(request);
    const [data, error] = type === "data" ? [channel, half.channel] : [half.channel, channel];
    void serve({ port, data, error, halfClose: true });
  };
}
