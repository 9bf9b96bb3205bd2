import { closeSync, openSync, readSync, writeSync } from "node:fs";
import { constants } from "node:os";
import type { Launcher } from "../../../launcher/launcher.ts";
import { hostArchitecture, systemCallNumber, type SystemCall } from "../../../launcher/program.ts";
import { abis } from "../../../launcher/system-calls.ts";

const [CONT, DETACH, SYSCALL] = [7, 17, 24];
const [GETREGSET, SETREGSET, SEIZE, INTERRUPT, LISTEN, GET_SYSCALL_INFO] = [
  0x4204, 0x4205, 0x4206, 0x4207, 0x4208, 0x420e,
];
const [O_TRACESYSGOOD, O_TRACEEXEC, EVENT_EXEC, EVENT_STOP, INFO_ENTRY] = [1, 0x10, 4, 128, 1];
const [NT_PRSTATUS, NT_ARM_SYSTEM_CALL] = [1, 0x404];
const WALL = 0x40000000;
const { SIGTRAP } = constants.signals;

/** Places among the registers. `asked` is the call's number as the kernel keeps it, and `number` as a program gives it. */
const layouts = {
  x64: {
    count: 27,
    asked: 15,
    number: 10,
    args: [14, 13, 12],
    result: 10,
    stack: 19,
    counter: 16,
    instructionBytes: 2n,
  },
  arm64: { count: 34, asked: 8, number: 8, args: [0, 1, 2], result: 0, stack: 31, counter: 32, instructionBytes: 4n },
};

/** Below its stack pointer, a program may keep data in so many bytes. */
const redZoneBytes = 128;

/** Puts bytes into a thread's memory, and gives those that were there. */
function swapMemory(thread: number, address: number, bytes: Uint8Array): Uint8Array {
  const fd = openSync(`/proc/${thread}/mem`, "r+");
  try {
    const before = new Uint8Array(bytes.length);
    readSync(fd, before, 0, before.length, address);
    writeSync(fd, bytes, 0, bytes.length, address);
    return before;
  } finally {
    closeSync(fd);
  }
}

/** A thread that a launcher traces, in order to have it make system calls of ours. Each step throws if the thread has ended. */
export class Tracee {
  /** A thread that runs a new program takes its process's id. */
  id: number;
  readonly #tracer: Launcher;
  #awaitsExec: boolean;
  #isEntering = false;

  private constructor(tracer: Launcher, id: number, awaitsExec: boolean) {
    this.#tracer = tracer;
    this.id = id;
    this.#awaitsExec = awaitsExec;
  }

  /** It makes no further call unseen, or with `afterExec` none in the next program that it runs. */
  static async seize(tracer: Launcher, id: number, afterExec: boolean): Promise<Tracee> {
    await tracer.call("ptrace", SEIZE, id, 0, O_TRACESYSGOOD | O_TRACEEXEC);
    if (!afterExec) await tracer.call("ptrace", INTERRUPT, id);
    return new Tracee(tracer, id, afterExec);
  }

  /** Resolves when it is about to make that call. */
  async nextCall(): Promise<void> {
    for (;;) {
      await this.#callStop();
      const { data } = await this.#tracer.callWithOutput("ptrace", GET_SYSCALL_INFO, this.id, 8, new Uint8Array(8));
      if (data.readUInt32LE(4) !== abis[hostArchitecture()].audit) throw new Error("it is a 32-bit program");
      this.#isEntering = data[0] === INFO_ENTRY;
      if (this.#isEntering) return;
      await this.#tracer.call("ptrace", SYSCALL, this.id);
    }
  }

  /**
   * Has it make this call first, and gives the result. Once it is released, it makes its own. With `data`, the arguments
   * are made from the address at which it finds those bytes.
   */
  async interject(name: SystemCall, argsAt: (address: number) => number[], data?: Uint8Array): Promise<number> {
    if (!this.#isEntering) await this.#tracer.call("ptrace", SYSCALL, this.id).then(() => this.nextCall());
    const { asked, number, result, stack, counter, instructionBytes, args: places } = layouts[hostArchitecture()];
    const callNumber = systemCallNumber(name, hostArchitecture());
    const own = await this.#registers();
    const address = Number(own[stack]) - redZoneBytes - (data?.length ?? 0);
    const covered = data && swapMemory(this.id, address, data);
    const [ours, args] = [own.slice(), argsAt(address)];
    ours[asked] = BigInt(callNumber);
    for (const [index, place] of places.entries()) ours[place] = BigInt(args[index] ?? 0);
    await this.#setRegisters(NT_PRSTATUS, ours);
    if (hostArchitecture() === "arm64") await this.#setRegisters(NT_ARM_SYSTEM_CALL, Int32Array.of(callNumber));
    await this.#tracer.call("ptrace", SYSCALL, this.id);
    await this.#callStop();
    this.#isEntering = false;
    const returned = (await this.#registers())[result];
    own[number] = own[asked] as bigint;
    own[counter] = (own[counter] as bigint) - instructionBytes;
    await this.#setRegisters(NT_PRSTATUS, own);
    if (covered) swapMemory(this.id, address, covered);
    return Number(returned);
  }

  async release(): Promise<void> {
    await this.#tracer.call("ptrace", DETACH, this.id);
  }

  /** Passes its signals on, and leaves it stopped when they stop it, until it enters or leaves a call. */
  async #callStop(): Promise<void> {
    for (;;) {
      const { result, data } = await this.#tracer.waitFor("wait4", -1, new Uint8Array(4), WALL);
      const [state, signal = 0, event] = data;
      if (state !== 0x7f) throw new Error("it has ended");
      this.id = result;
      if (signal === (SIGTRAP | 0x80)) return;
      if (event === EVENT_EXEC) this.#awaitsExec = false;
      const isStopped = event === EVENT_STOP && signal !== SIGTRAP;
      await this.#tracer.call(
        "ptrace",
        isStopped ? LISTEN : this.#awaitsExec ? CONT : SYSCALL,
        this.id,
        0,
        event ? 0 : signal,
      );
    }
  }

  async #registers(): Promise<BigInt64Array> {
    const length = 8 * layouts[hostArchitecture()].count;
    const bytes = await this.#tracer.callFilling(length, "ptrace", GETREGSET, this.id, NT_PRSTATUS, [
      new Uint8Array(length),
      length,
    ]);
    return new BigInt64Array(Uint8Array.from(bytes).buffer);
  }

  async #setRegisters(set: number, { buffer, byteLength }: ArrayBufferView): Promise<void> {
    await this.#tracer.call("ptrace", SETREGSET, this.id, set, [new Uint8Array(buffer), byteLength]);
  }
}
