/** The caller has sent what its protocol does not allow, or more than a limit does. It ends that connection. */
export class ProtocolError extends Error {
  override readonly name = "ProtocolError";
}
