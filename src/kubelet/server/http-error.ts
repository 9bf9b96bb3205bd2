/** A refusal. The caller gets the message as plain text. */
export class HttpError extends Error {
  override readonly name = "HttpError";
  readonly code: number;
  readonly headers: Record<string, string>;

  constructor(code: number, message: string, headers: Record<string, string> = {}) {
    super(message);
    this.code = code;
    this.headers = headers;
  }
}
