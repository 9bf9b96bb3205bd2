/**
 * Some sites have Slurm signal every descendant of the batch script, and Slurm signals a step twice when it preempts.
 * There, each container hangs from a fuse: a process that the first SIGTERM ends, or we when the container is to stop.
 * Until then Slurm measures, suspends and kills the container with its job. From then on it is no descendant.
 */

import { setImmediate } from "node:timers/promises";
import { Changes, inSeconds } from "../../../async/changes.ts";
import { Guard } from "../../../host/guard.ts";
import { type FusedLauncher, hangFromFuse } from "./fuse.ts";

/** How long after SIGCONT, or another sign of the job's end, Slurm's SIGTERM is still expected. */
export const sigtermExpectedSeconds = 3;

export interface ShieldedLauncher extends FusedLauncher {
  /** Ends the fuse within half of `graceSeconds`, and tells whether Slurm's SIGTERM had done so before. */
  shield(this: void, graceSeconds: number): Promise<boolean>;
}

export class SignalShields {
  /** Slurm's SIGKILL misses what hung from a fuse, and misses this guard too. */
  readonly #guard = new Guard({ orphaned: true });
  readonly #changes = new Changes();
  #expectedUntil = 0;

  constructor() {
    process.on("SIGCONT", () => this.expectSigterm());
  }

  get expectsSigterm(): boolean {
    return performance.now() < this.#expectedUntil;
  }

  /**
   * Slurm first lists a job's processes, and then signals one after the other. A fuse that we ended in between would
   * hide a SIGTERM that its container still gets. So from now on we leave fuses to Slurm for a moment.
   */
  expectSigterm(): void {
    this.#expectedUntil = inSeconds(sigtermExpectedSeconds);
  }

  async start(folder: string, fd?: number): Promise<ShieldedLauncher> {
    const { launcher, adopt } = await hangFromFuse(folder, this.#guard, fd);
    const fuse = launcher.spawned;
    const hasEnded = (): boolean => (fuse.signalCode ?? fuse.exitCode) !== null;
    fuse.once("exit", () => this.#changes.notify());
    const shield = async (graceSeconds: number): Promise<boolean> => {
      const latest = inSeconds(graceSeconds / 2);
      // A SIGCONT that came with the reason to stop is heard in this turn of the event loop.
      await setImmediate();
      await this.#changes.until(hasEnded, () => Math.min(latest, this.#expectedUntil));
      fuse.kill("SIGKILL");
      await this.#changes.until(hasEnded);
      return fuse.signalCode === "SIGTERM";
    };
    return { launcher, shield, adopt };
  }
}
