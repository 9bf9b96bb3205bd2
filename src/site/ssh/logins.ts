import pLimit from "p-limit";

/** Sites commonly lock an account after three failures in 15 minutes. */
const refusedRetryMs = 10 * 60_000;

export class RefusedError extends Error {
  constructor(words: string) {
    const when = `in ${refusedRetryMs / 60_000} minutes, or when a key, the agent or the control socket changes`;
    super(`${words.replace(/\.$/, "")}. farlet tries again ${when}`);
  }
}

/** The logins of one account, which several links may use. They take turns, so that one refusal holds for all. */
export class Logins {
  readonly #credentialsMark: () => Promise<string>;
  readonly #inTurn = pLimit(1);
  #refusal: { error: RefusedError; mark: string; until: number } | undefined;

  constructor(credentialsMark: () => Promise<string>) {
    this.#credentialsMark = credentialsMark;
  }

  /** Throws the last refusal while that holds. `connect` ends its turn with `answered`, once the login has worked. */
  async attempt<T>(connect: (answered: () => void) => Promise<T>): Promise<T> {
    const endTurn = await new Promise<() => void>(
      (begin) => void this.#inTurn(() => new Promise<void>((end) => begin(end))),
    );
    try {
      const mark = await this.#credentialsMark();
      if (this.#refusal?.mark === mark && performance.now() < this.#refusal.until) throw this.#refusal.error;
      this.#refusal = undefined;
      return await connect(endTurn).catch((error: unknown) => {
        if (error instanceof RefusedError) this.#refusal = { error, mark, until: performance.now() + refusedRetryMs };
        throw error;
      });
    } finally {
      endTurn();
    }
  }
}
