/** The server answered with something that this client will not take. */
export class BadAnswerError extends Error {
  override readonly name = "BadAnswerError";
}
