// `farlet/testing`: a private, real control plane for the tests of a provider or a controller.
export type { ComponentName } from "./dev/control-plane/components.ts";
export { startControlPlane, type ControlPlane, type ControlPlaneOptions } from "./dev/control-plane/start.ts";
export type { Progress } from "./dev/progress.ts";
export { issueCertificate, type CertificateRequest, type KeyPair } from "./pki/certificates.ts";
