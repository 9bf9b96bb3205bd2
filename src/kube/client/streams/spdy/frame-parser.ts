import { ProtocolError } from "../protocol-error.ts";
import { controlMark, finFlag, frameTypes, headerBytes } from "./frames.ts";
import { HeaderBlockReader } from "./header-blocks.ts";

export type SpdyEvent =
  | { kind: "open"; id: number; headers: Map<string, string> }
  | { kind: "data"; id: number; data: Buffer }
  | { kind: "reply" | "end" | "reset" | "ping"; id: number };

export const maxControlBytes = 16 * 1024;

const idMask = 0x7fffffff;

/** By type, the least and the greatest length of a control frame. */
const lengths = new Map<number, [number, number]>([
  [frameTypes.synStream, [10, maxControlBytes]],
  [frameTypes.synReply, [4, maxControlBytes]],
  [frameTypes.rstStream, [8, 8]],
  [frameTypes.settings, [4, maxControlBytes]],
  [frameTypes.ping, [4, 4]],
  [frameTypes.goAway, [8, 8]],
  [frameTypes.headers, [4, maxControlBytes]],
  [frameTypes.windowUpdate, [8, 8]],
]);

type State =
  | { kind: "header" }
  | { kind: "control"; type: number; fin: boolean; body: Buffer }
  | { kind: "data"; id: number; fin: boolean; left: number };

/** Reads the other side's frames. A DATA frame is passed on in pieces as it arrives, uncopied, so its size costs nothing. */
export class FrameParser {
  readonly #emit: (event: SpdyEvent) => void;
  readonly #blocks = new HeaderBlockReader();
  readonly #header = Buffer.alloc(headerBytes);
  #state: State = { kind: "header" };
  #filled = 0;
  /** Only a client opens streams, and only a server replies. */
  readonly #unexpected: number;

  constructor(emit: (event: SpdyEvent) => void, reader: "server" | "client" = "server") {
    this.#emit = emit;
    this.#unexpected = reader === "server" ? frameTypes.synReply : frameTypes.synStream;
  }

  /** Throws a `ProtocolError`, after which the parser is of no use. */
  push(chunk: Buffer): void {
    for (let at = 0; at < chunk.length;) {
      const state = this.#state;
      if (state.kind === "data") {
        const data = chunk.subarray(at, at + state.left);
        at += data.length;
        state.left -= data.length;
        this.#emit({ kind: "data", id: state.id, data });
      } else {
        const target = state.kind === "header" ? this.#header : state.body;
        const copied = chunk.copy(target, this.#filled, at);
        at += copied;
        this.#filled += copied;
        if (this.#filled < target.length) return;
        this.#filled = 0;
        this.#state = state.kind === "header" ? parseHeader(target, this.#unexpected) : { kind: "header" };
        if (state.kind === "control") this.#control(state.type, state.fin, target);
      }
      if (this.#state.kind === "data" && this.#state.left === 0) {
        if (this.#state.fin) this.#emit({ kind: "end", id: this.#state.id });
        this.#state = { kind: "header" };
      }
    }
  }

  #control(type: number, fin: boolean, body: Buffer): void {
    const id = body.readUInt32BE(0) & idMask;
    switch (type) {
      case frameTypes.synStream:
        this.#emit({ kind: "open", id, headers: this.#blocks.read(body.subarray(10)) });
        break;
      case frameTypes.synReply:
        this.#blocks.read(body.subarray(4));
        this.#emit({ kind: "reply", id });
        break;
      case frameTypes.headers:
        // Its headers mean nothing, but later blocks may refer to their text.
        this.#blocks.read(body.subarray(4));
        break;
      case frameTypes.rstStream:
        return this.#emit({ kind: "reset", id });
      case frameTypes.ping:
        return this.#emit({ kind: "ping", id: body.readUInt32BE(0) });
      default:
        // Kubernetes's SPDY has no flow control, and GOAWAY leaves open streams open.
        return;
    }
    if (fin) this.#emit({ kind: "end", id });
  }
}

function parseHeader(header: Buffer, unexpected: number): State {
  const first = header.readUInt32BE(0);
  const fin = (header.readUInt8(4) & finFlag) !== 0;
  const length = header.readUIntBE(5, 3);
  if (first === 0) throw new ProtocolError("a DATA frame names stream 0");
  if (first <= idMask) return { kind: "data", id: first, fin, left: length };
  if (header.readUInt16BE(0) !== controlMark) throw new ProtocolError("a frame is not of SPDY version 3");
  const type = header.readUInt16BE(2);
  const allowed = lengths.get(type);
  if (!allowed || type === unexpected) throw new ProtocolError(`a frame has the unexpected type ${type}`);
  if (length < allowed[0] || length > allowed[1])
    throw new ProtocolError(`a frame of type ${type} has ${length} bytes`);
  return { kind: "control", type, fin, body: Buffer.alloc(length) };
}
