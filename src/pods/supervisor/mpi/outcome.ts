export interface End {
  code: number;
  /** It came after Slurm had begun to end the ranks, and so tells nothing of the cause. */
  wasForced: boolean;
}

const killed = 137;

/** Of these ends, in the order in which they came, the first that was the rank's own failure. */
export function firstFailure<T extends End>(ends: readonly T[]): T | undefined {
  return ends.find(({ code, wasForced }) => code !== 0 && !wasForced);
}

/**
 * The exit code of `size` ranks together. srun's own is the highest, and so that of a rank that was stopped for
 * another's failure. It counts where Slurm ended the ranks, since only srun has the code of an `MPI_Abort`.
 */
export function exitCodeOf(ends: readonly End[], size: number, ofSrun: number): number {
  const allSucceeded = ends.length === size && ends.every(({ code }) => code === 0);
  return firstFailure(ends)?.code ?? (ofSrun || (allSucceeded ? 0 : killed));
}
