// `farlet/modules`: what farlet and a base send each other.

export { sign, signatureHeader } from "../modules/protocol/signature.ts";
export { clientSecurity } from "../modules/protocol/tls.ts";
export type { BizEvent, RunEnd } from "../modules/protocol/wire.ts";
