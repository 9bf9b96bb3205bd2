// `farlet/testing`: a private, real control plane and Slurm for the tests of a provider or a controller.
export type { ComponentName } from "./dev/control-plane/components.ts";
export { startControlPlane, type ControlPlane, type ControlPlaneOptions } from "./dev/control-plane/start.ts";
export type { Progress } from "./dev/progress.ts";
export type { SlurmHost, SlurmPartition } from "./dev/slurm/layout.ts";
export { startSlurm, type PrivateSlurm, type SlurmOptions } from "./dev/slurm/start.ts";
export { issueCertificate, type CertificateRequest, type KeyPair } from "./pki/certificates.ts";
